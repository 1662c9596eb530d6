"""All the configured servers, and their tools under pooled names."""

import asyncio
import json
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import suppress
from functools import partial
from importlib import import_module
from typing import Any

from pydantic_ai import ToolDefinition, ToolFailed

from app.core.encoding import Json
from app.core.loading import importing
from app.core.redaction import Redactor
from app.core.settings import Settings
from app.db.cache import Cache
from app.team.vault import Vault
from app.tools.mcp.config import Entry
from app.tools.mcp.masking import secrets_of
from app.tools.mcp.names import name_for, prefixes_for
from app.tools.mcp.offers import Offers
from app.tools.mcp.server import Server
from app.tools.tool import Change, InputNeeded, Invocation, Sampler, Target, Tool

PATIENCE_SECONDS = 8
MAX_ROUNDS = 20


class Pool:
    def __init__(self, settings: Settings, redact: Redactor, sampler: Sampler, cache: Cache) -> None:
        self._settings, self._redact, self._sampler, self._cache = settings, redact, sampler, cache
        self.vault: Vault | None = None
        """None where there is no database, as in `narthex doctor`."""
        self.servers: dict[str, Server] = {}
        self.tools: Mapping[str, Tool] = {}
        """Replaced whole whenever it changes."""
        self.prefixes: dict[str, str] = {}
        self.by_server: dict[str, Mapping[str, Tool]] = {}
        self._made_from: dict[str, object] = {}
        self.offers = Offers(lambda: self.servers)
        self.listeners: list[Callable[[Change], None]] = []
        self._retiring: dict[asyncio.Task[None], Server] = {}
        self._following: set[asyncio.Task[None]] = set()
        self._awaited: set[asyncio.Task[None]] = set()
        self._patient_until = 0.0

    def apply(self, entries: Mapping[str, Entry]) -> dict[str, list[str]]:
        """Start, restart and stop servers to match, leaving the unchanged ones alone."""
        if self.vault:
            self.vault.revisions.follow("credentials", self._follow, own=False)
        before, self.servers = self.servers, {}
        changes: dict[str, list[str]] = {"started": [], "restarted": [], "stopped": []}
        for name, entry in entries.items():
            old = before.pop(name, None)
            if old and old.entry.fingerprint == entry.fingerprint:
                old.entry, self.servers[name] = entry, old
                continue
            self._redact.learn(secrets_of(entry.config) if entry.config else [])
            server = self.servers[name] = self._new_server(entry)
            retirement = self._retire(old) if old else None
            # An idle predecessor goes first, as it may hold a port or a lock.
            server.start(after=retirement if old and not old.busy else None)
            if old and entry.config and not entry.config.personal:
                server.listing, server.heard_from = old.listing, old.heard_from
            if entry.config or (old and old.entry.config):
                changes["stopped" if not entry.config else "restarted" if old else "started"].append(name)
        for name, old in before.items():
            self._retire(old)
            changes["stopped"].append(name)
        self._patient_until = asyncio.get_running_loop().time() + PATIENCE_SECONDS
        for kind in ("tools", "prompts", "resources"):
            self._changed(Change(kind))
        return changes

    def _new_server(self, entry: Entry) -> Server:
        kind = Server
        if entry.config and entry.config.personal:
            from app.tools.mcp.personal import PersonalServer  # here, to spare the memory of a gateway that has none

            kind = PersonalServer
        return kind(entry, self._settings, self._redact, self._sampler, self._cache, self._changed, self.vault)

    async def forget(self, owner: str) -> None:
        """Close this owner's connections, and drop what was learnt over them. Delete their credentials first."""
        await asyncio.gather(*(server.forget(owner) for server in (*self.servers.values(), *self._retiring.values())))

    async def _follow(self, changed: Sequence[str]) -> None:
        """Each is an owner and a server whose credential another replica has changed. With no server, an erasure."""
        for owner, name in map(json.loads, changed):
            if name is None or name in self.servers:
                task = asyncio.create_task(self.forget(owner) if name is None else self.servers[name].follow(owner))
                self._following.add(task)
                task.add_done_callback(self._following.discard)
                # A server that hangs holds up runs only for so long.
                asyncio.get_running_loop().call_later(PATIENCE_SECONDS, self._awaited.discard, task)
                self._awaited.add(task)

    async def _catch_up(self) -> None:
        """In a cluster, which tools there are depends on what has been stored through the other replicas."""
        if self.vault:
            await self.vault.revisions.catch_up()
        if pending := [task for task in self._awaited if not task.done()]:
            await asyncio.wait(pending, timeout=PATIENCE_SECONDS)

    def _changed(self, change: Change) -> None:
        if change.kind == "tools":
            self._collect()
        if not change.uri:
            self.offers.forget()
        for listener in self.listeners:
            listener(change)

    def _retire(self, server: Server) -> asyncio.Task[None]:
        task = asyncio.create_task(server.retire())
        self._retiring[task] = server
        task.add_done_callback(self._retiring.pop)
        return task

    def _collect(self) -> None:
        """Only the tools of the servers that have changed are made again."""
        prefixes = self.prefixes = prefixes_for(self.servers)
        made_from = {name: (server.entry.config, server.listing, prefixes) for name, server in self.servers.items()}
        self.by_server = {
            name: self.by_server[name]
            if self._made_from.get(name) == made_from[name]
            else {tool.name: tool for tool in self._tools_of(server, prefixes)}
            for name, server in self.servers.items()
        }
        self._made_from = dict(made_from)
        self.tools = {name: tool for tools in self.by_server.values() for name, tool in tools.items()}

    def _tools_of(self, server: Server, prefixes: Mapping[str, str]) -> Iterator[Tool]:
        name, config, origin = server.entry.name, server.entry.config, server.entry.fingerprint
        for listed in server.listing.tools.values():
            if config and config.includes(listed.name):
                pooled = name_for(prefixes[name], listed.name, prefixes.values())
                yield Tool(
                    ToolDefinition(name=pooled, description=listed.description, parameters_json_schema=listed.schema),
                    partial(self._call, name, Target("tools/call", listed.name)),
                    listed.read_only,
                    name,
                    listed.name,
                    origin,
                    listed.sent,
                    listed.tags,
                    tuple(config.capabilities),
                )

    def reader(self, server: str, own_name: str, target: Target) -> Tool:
        """A prompt or a resource as a read-only tool, so that the rules reach it."""
        prefixes = self.prefixes if server in self.prefixes else prefixes_for({*self.servers, server})
        definition = ToolDefinition(name=name_for(prefixes[server], own_name, prefixes.values()))
        origin = self.servers[server].entry.fingerprint if server in self.servers else ""
        return Tool(
            definition, partial(self._call, server, target), True, server, own_name, f"{origin} {target.method}"
        )

    async def ready(self, needed: Collection[str] = ()) -> None:
        """Wait a few seconds for servers that are still connecting, and longer for one that has a `needed` tool."""
        await self._catch_up()
        for name, server in list(self.servers.items()):
            if not server.heard_from and any(tool.startswith(f"{self.prefixes.get(name)}_") for tool in needed):
                await server.listed()
            elif not server.tried.is_set():
                with suppress(TimeoutError):
                    async with asyncio.timeout_at(self._patient_until):
                        await server.tried.wait()

    async def settle(self) -> None:
        """Try every server that isn't connected, and wait a few seconds for the outcome."""
        if attempts := [asyncio.create_task(server.reconnect()) for server in self.servers.values()]:
            for late in (await asyncio.wait(attempts, timeout=PATIENCE_SECONDS))[1]:
                late.cancel()

    async def _call(self, server_name: str, target: Target, invocation: Invocation) -> Any:
        """Make a call, in as many rounds as the server has questions. Each round is journalled."""
        answers: Json | None = None
        state = None
        for turn in range(MAX_ROUNDS):
            server = self._server(server_name)
            if not (needs := invocation.run.recall(f"round.{turn}")):
                try:
                    return await server.send(target, invocation, answers, state)
                except InputNeeded as pause:
                    invocation.run.record(f"round.{turn}", needs := pause.result)
                    invocation.rest()
            exchange = await importing(lambda: import_module("app.tools.mcp.exchange"))
            sampler = self._sampler if server.entry.config and server.entry.config.sampling else None
            state = needs.get("requestState")
            answers = await exchange.answer_all(invocation, f"round.{turn}", needs.get("inputRequests", {}), sampler)
            if not answers:  # the server is only asking for time
                await asyncio.sleep(0.25)
        raise ToolFailed(f"The server was still asking for input after {MAX_ROUNDS} rounds.")

    def _server(self, name: str) -> Server:
        if not (server := self.servers.get(name)) or not server.entry.config:
            raise ToolFailed(f"The server '{name}' was removed, so nothing was done.")
        return server

    async def close(self) -> None:
        for task in (*self._retiring, *self._following):
            task.cancel()
        await asyncio.gather(
            *self._retiring, *(server.close() for server in self.servers.values()), return_exceptions=True
        )
