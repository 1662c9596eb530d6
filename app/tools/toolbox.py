"""Every tool that the gateway has: those of MCP servers and APIs, and its own."""

import asyncio
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING

from app.core.redaction import Redactor
from app.core.settings import Settings
from app.db.cache import Cache
from app.tools.mcp.config import Entry
from app.tools.mcp.names import prefixes_for
from app.tools.mcp.pool import Pool
from app.tools.mcp.readers import Readers
from app.tools.openapi.spec import ApiSpec
from app.tools.rules import Rule
from app.tools.search import Search
from app.tools.skills import Skill
from app.tools.tool import Change, Sampler, Tool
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
        for tools in self.sources.values():
            merged.update(tools)
        self.tools = merged | {tool.name: tool for tool in self.equipment.own} | self.offered
        self.changed.set()

    @property
    def sources(self) -> dict[str, Mapping[str, Tool]]:
        """The tools of each API and server, by its prefix."""
        servers = {self.pool.prefixes[name]: tools for name, tools in self.pool.by_server.items()}
        return {name: api.tools for name, api in self.apis.items()} | servers

    async def ready(self, needed: Collection[str] = ()) -> None:
        """Wait a few seconds for what is still connecting, and longer for what has a `needed` tool."""
        await self.pool.ready(needed)
        for api in list(self.apis.values()):
            await api.ready(needed=any(tool.startswith(f"{api.name}_") for tool in needed))

    async def close(self) -> None:
        self.search.close()
        await asyncio.gather(self.pool.close(), *(api.close() for api in self.apis.values()))
