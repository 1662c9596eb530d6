"""Reads `narthex.yaml`, and the files of plugins."""

import re
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any, TypeVar

import yaml
from pydantic import BaseModel, ValidationError

from app.agents.profiles import Profile
from app.catalog.specs import SHELVED, AgentSpec, Config, FixerRule, PluginRules, Shared
from app.core.errors import ConfigError, describe, nearest
from app.core.run import Limits
from app.core.spec import YamlLoader
from app.knowledge.spec import DocumentsSpec, GraphSpec, MediaSpec, MemorySpec
from app.orchestration.spec import OrchestratorSpec, Route
from app.sandbox.spec import SandboxSpec
from app.tools.openapi.spec import ApiSpec
from app.tools.rules import Rule
from app.tools.web import WebSpec

SECTIONS: dict[object, type[BaseModel]] = {
    "agents": AgentSpec,
    "approvals": Rule,
    "limits": Limits,
    "fixers": FixerRule,
    "openapi": ApiSpec,
    "sandbox": SandboxSpec,
    "web": WebSpec,
    "documents": DocumentsSpec,
    "media": MediaSpec,
    "memory": MemorySpec,
    "graph": GraphSpec,
    "specialists": Profile,
    "orchestrator": OrchestratorSpec,
    "plugins": PluginRules,
}
M = TypeVar("M", bound=BaseModel)


class _StrictLoader(yaml.SafeLoader):
    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> Any:
        """A second `approvals:` would silently replace the first, deny rules and all."""
        seen = set()
        for key, _ in node.value:
            if isinstance(key, yaml.ScalarNode) and key.value in seen:
                raise yaml.MarkedYAMLError(problem=f"'{key.value}' is given twice", problem_mark=key.start_mark)
            seen.add(str(key.value))
            key.tag = key.tag.replace(":bool", ":str")  # `no` may be a case's name
        return super().construct_mapping(node, deep)


# No key takes a date, and one in a description or a schema's enum is text.
_StrictLoader.add_constructor("tag:yaml.org,2002:timestamp", lambda _, node: node.value)


def read_config(path: Path) -> Config:
    if not path.exists() and path.with_suffix(".yml").exists():
        raise ConfigError(f"Rename {path.stem}.yml to {path.name}, or its rules would not apply.")
    return _read(path, Config, _StrictLoader) if path.exists() else Config()


def config_from(written: Any) -> Config:
    try:
        return Config.model_validate(written)
    except ValidationError as error:
        raise ConfigError(f"config: {describe(map(_with_hint, error.errors()))}") from None


def read_shared(path: Path) -> Shared:
    return _read(path, Shared, YamlLoader)


def _read(path: Path, model: type[M], loader: Any) -> M:
    try:
        return model.model_validate(yaml.load(path.read_bytes(), loader))
    except yaml.MarkedYAMLError as error:
        line = error.problem_mark.line + 1 if error.problem_mark else "?"
        hint = " Put a glob that starts with * in quotes." * ("alias" in f"{error.context} {error.problem}")
        raise ConfigError(f"{path.name}, line {line}: {error.problem}.{hint}") from None
    except ValidationError as error:
        raise ConfigError(f"{path.name}: {describe(map(_with_hint, error.errors()))}") from None
    except (OSError, ValueError, yaml.YAMLError) as error:
        raise ConfigError(f"{path.name} can't be read as YAML in UTF-8: {error}") from None


def _with_hint(problem: Mapping[str, Any]) -> Mapping[str, Any]:
    place = problem["loc"]
    if problem["type"] == "extra_forbidden":
        model = Route if place[1:2] == ("routes",) and place[2:] else SECTIONS[place[0]] if place[1:] else Config
        return {**problem, "msg": f"unknown key. {nearest(str(place[-1]), model.model_fields)}"}
    if isinstance(problem["input"], str) and ":\N{NO-BREAK SPACE}" in problem["input"]:
        return {**problem, "msg": "a no-break space follows a colon. Type an ordinary space"}
    if problem["type"] == "literal_error":
        choices = re.findall(r"'(\w+)'", problem["ctx"]["expected"])
        return {**problem, "msg": f"'{problem['input']}' is not valid. {nearest(str(problem['input']), choices)}"}
    return problem


def misplaced(path: Path, place: Sequence[str | int], reason: str) -> ConfigError:
    """For a fault that is found after the file was read."""
    reason += "." * (reason[-1] not in ".?")
    if not place or place[0] == SHELVED:
        return ConfigError(f"The flow '{place[1]}' can't be used: {reason}" if place else reason)
    line = ""
    with suppress(OSError, yaml.YAMLError, LookupError, TypeError, ValueError, AttributeError):
        # As far as the file goes, since the place may be inside a flow in Python.
        node: Any = yaml.compose(path.read_bytes(), YamlLoader)
        for key in place:
            if isinstance(node, yaml.SequenceNode):
                named = node = node.value[int(key)]
            else:
                named, node = {name.value: (name, value) for name, value in node.value}[str(key)]
            line = f", line {named.start_mark.line + 1}"
    return ConfigError(f"{path.name}{line}: {'.'.join(map(str, place))}: {reason}")
