"""What a package can add to the gateway, and the shelf on which all of that stands."""

import logging
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from importlib.metadata import entry_points
from pathlib import Path
from typing import Any, Literal, NamedTuple

from app.agents.profiles import Profile
from app.catalog.loader import read_shared
from app.catalog.specs import PluginRules
from app.core.globs import matches
from app.flow.flow import Operator, as_step
from app.tools.functions import function_tool
from app.tools.tool import Tool
from app.tools.workshop import Workshop

logger = logging.getLogger(__name__)

GROUP = "narthex.plugins"


@dataclass(frozen=True, kw_only=True)
class Plugin:
    files: Sequence[Path] = ()
    """YAML with `flows` and `specialists`."""
    steps: Mapping[str, Any] = field(default_factory=dict)
    operators: Sequence[Operator] = ()
    tools: Sequence[Callable[..., Any]] = ()
    """Typed functions. Each is offered as `<plugin>_<function>`."""
    equip: Callable[[Workshop], Iterable[Tool]] = lambda _: ()
    """Gives tools that work in the workspace or the sandbox."""


@dataclass(frozen=True)
class Shelf:
    flows: Mapping[str, Any] = field(default_factory=dict)
    """Each as it is written, or as a step."""
    specialists: Mapping[str, Profile] = field(default_factory=dict)
    operators: Mapping[str, Operator] = field(default_factory=dict)
    tools: Mapping[str, Tool] = field(default_factory=dict)

    @classmethod
    def of(cls, name: str, plugin: Plugin, workshop: Workshop) -> "Shelf":
        files = [read_shared(Path(path)) for path in plugin.files]
        steps = {key: as_step(thing) for key, thing in plugin.steps.items()}
        tools = [*(function_tool(name, function) for function in plugin.tools), *plugin.equip(workshop)]
        return cls(
            {key: flow for file in files for key, flow in file.flows.items()} | steps,
            {key: profile for file in files for key, profile in file.specialists.items()},
            {operator.name: operator for operator in plugin.operators},
            {tool.name: tool for tool in tools},
        )

    def has(self, name: str) -> bool:
        return name in self.flows or name in self.specialists

    def joined(self, other: "Shelf") -> "Shelf":
        """Nothing is replaced, or one plugin could change what another does."""
        taken = [*filter(self.has, (*other.flows, *other.specialists))]
        for name in (*taken, *(self.operators.keys() & other.operators), *(self.tools.keys() & other.tools)):
            raise ValueError(f"the name '{name}' is taken")
        return Shelf(**{kind: {**held, **getattr(other, kind)} for kind, held in vars(self).items()})

    def __str__(self) -> str:
        return "; ".join(f"{kind}: {', '.join(held)}" for kind, held in vars(self).items() if held) or "nothing"


class Finding(NamedTuple):
    name: str
    source: str
    state: Literal["loaded", "denied", "failed"]
    detail: str


def stock(
    shelf: Shelf, rules: PluginRules, workshop: Workshop, check: Callable[[Shelf, Iterable[str]], None]
) -> tuple[Shelf, list[Finding]]:
    """Add each installed plugin whole or not at all. One that is not allowed is never imported."""
    findings = []
    for entry in sorted(entry_points(group=GROUP), key=lambda entry: entry.name):
        source = f"{entry.dist.name} {entry.dist.version}" if entry.dist else entry.value
        if matches([entry.name], rules.deny) or not matches([entry.name], rules.allow):
            findings.append(Finding(entry.name, source, "denied", "by `plugins` in narthex.yaml"))
            continue
        try:
            if not isinstance(plugin := entry.load(), Plugin):
                raise TypeError(f"{entry.value} is not an app.sdk.Plugin")
            own = Shelf.of(entry.name, plugin, workshop)
            check(both := shelf.joined(own), own.flows)
        except (Exception, SystemExit) as error:
            findings.append(failed := Finding(entry.name, source, "failed", f"{type(error).__name__}: {error}"))
            logger.error("The plugin %s is left out. %s", entry.name, failed.detail)
        else:
            shelf = both
            findings.append(Finding(entry.name, source, "loaded", str(own)))
    return shelf, findings
