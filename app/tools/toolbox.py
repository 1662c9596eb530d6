"""Every tool that the gateway has: those of MCP servers and APIs, and its own."""

import asyncio
from collections.abc import Callable, Collection, Mapping, Sequence
from copy import copy
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TYPE_CHECKING

from app.core.globs import matches
from app.core.redaction import Redactor
from app.core.settings import Settings
from app.db.cache import Cache
from app.tools.mcp.config import Entry
from app.tools.mcp.names import prefixes_for
from app.tools.mcp.pool import Pool
from app.tools.mcp.readers import Readers
from app.tools.openapi.spec import ApiSpec
from app.tools.rules import Beyond, Rule
from app.tools.search import Search
from app.tools.skills import Skill
from app.tools.tool import OWN_PREFIX, Change, Sampler, Tool
from app.tools.workspace.folder import Folder

if TYPE_CHECKING:
    from app.tools.openapi.api import Api


@dataclass(frozen=True, eq=False)
class Equipment:
    """What the operator's files ask for."""

    servers: Mapping[str, Entry] = field(default_factory=dict)
    apis: Mapping[str, ApiSpec] = field(default_factory=dict)
    rules: Sequence[Rule] = ()
    own: Sequence[Tool] = ()
    workspace: Folder | None = None
    skills: Mapping[str, Skill] = field(default_factory=dict)
    broken_skills: Mapping[Path, str] = field(default_factory=dict)
    has_program: Callable[[str], bool] = lambda _: False
    """Whether a command in the sandbox could start it. It blocks."""
    shares: Mapping[str, Sequence[str]] = field(default_factory=dict)
    """The globs of each tenant's tools."""

    def may_have(self, name: str) -> bool:
        """Whether it could be the name of a server's or an API's tool or specialist."""
        return name.startswith(tuple(f"{prefix}_" for prefix in (*prefixes_for(self.servers).values(), *self.apis)))


class Toolbox:
    def __init__(self, settings: Settings, redact: Redactor, sampler: Sampler, cache: Cache) -> None:
        self._settings, self._redact, self._cache = settings, redact, cache
        self.pool = Pool(settings, redact, sampler, cache)
        self.pool.listeners.append(self._heard)
        self.apis: dict[str, Api] = {}
        self.equipment = Equipment()
        self.tools: Mapping[str, Tool] = {}
        """Replaced whole whenever it changes."""
        self.sources: Mapping[str, Mapping[str, Tool]] = {}
        """The tools of each API and server, by its prefix."""
        self._portions: dict[str, Toolbox] = {}
        self.changed = asyncio.Event()
        self.search = Search(settings, cache, lambda: self.tools)
        self.offered: dict[str, Tool] = {}
        self._readers: dict[str, tuple[object, list[Tool]]] = {}

    def apply(self, equipment: Equipment) -> dict[str, list[str]]:
        """Gives the servers that were started, restarted and stopped."""
        self.equipment, before, self.apis, self._readers = equipment, self.apis, {}, {}
        for name, spec in equipment.apis.items():
            from app.tools.openapi.api import Api  # here, to spare the memory of a gateway that has no API

            old = before.pop(name, None)
            api = self.apis[name] = old or Api(name, self._settings, self._redact, self._cache, self._collect)
            api.load(spec, list(prefixes_for(equipment.servers).values()), list(equipment.apis))
        for old in before.values():
            old.stop()
        return self.pool.apply(equipment.servers)

    def offer(self, *tools: Tool) -> None:
        """Some of the gateway's own, which change with something other than the operator's files."""
        self.offered |= {tool.name: tool for tool in tools}
        self._collect()

    def _heard(self, change: Change) -> None:
        if change.kind == "tools":
            self._collect()

    def _collect(self) -> None:
        for name, tools in self.pool.by_server.items():
            if name not in self._readers or self._readers[name][0] is not tools:
                self._readers[name] = tools, list(Readers(self.pool, self.pool.servers[name], self.equipment.rules))
        merged = {tool.name: tool for name in self.pool.by_server for tool in self._readers[name][1]}
        servers = {self.pool.prefixes[name]: tools for name, tools in self.pool.by_server.items()}
        self.sources = {name: api.tools for name, api in self.apis.items()} | servers
        for tools in self.sources.values():
            merged.update(tools)
        self.tools = merged | {tool.name: tool for tool in self.equipment.own} | self.offered
        for tenant, portion in list(self._portions.items()):
            self._share_out(tenant, portion)
        self.changed.set()

    def portion(self, tenant: str) -> "Toolbox":
        """A tenant's part of this toolbox, which changes with it."""
        self._share_out(tenant, portion := copy(self))
        self._portions[tenant] = portion
        return portion

    def _share_out(self, tenant: str, portion: "Toolbox") -> None:
        globs, whole = self.equipment.shares.get(tenant, []), self.equipment
        # Those that are `offered` reach only what is the owner's already.
        tools = {name: tool for name, tool in self.tools.items() if name in self.offered or matches(tool.names, globs)}
        sources = {
            prefix: {name: tools[name] for name in some if name in tools} for prefix, some in self.sources.items()
        }
        portion.tools, portion.apis = tools, self.apis
        portion.sources = {prefix: some for prefix, some in sources.items() if some}
        portion.equipment = replace(
            whole,
            rules=[Beyond(tools=list(globs), rule="deny"), *whole.rules],
            workspace=whole.workspace if f"{OWN_PREFIX}_read_file" in tools else None,
        )

    async def ready(self, needed: Collection[str] = ()) -> None:
        """Wait a few seconds for what is still connecting, and longer for what has a `needed` tool."""
        await self.pool.ready(needed)
        for api in list(self.apis.values()):
            await api.ready(needed=any(tool.startswith(f"{api.name}_") for tool in needed))

    async def close(self) -> None:
        self.search.close()
        await asyncio.gather(self.pool.close(), *(api.close() for api in self.apis.values()))
