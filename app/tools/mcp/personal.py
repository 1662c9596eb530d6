"""A server that each owner reaches over a connection of their own. It has none itself, so none can be borrowed."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from functools import cached_property
from typing import Any

from pydantic_ai import ToolFailed

from app.core.encoding import Json
from app.core.globs import matches
from app.db.cache import Cache
from app.tools.mcp.account import NoCredential, account_at
from app.tools.mcp.config import ServerConfig
from app.tools.mcp.listing import Listed, Listing
from app.tools.mcp.seats import Seats
from app.tools.mcp.server import Server, State
from app.tools.tool import Change, Invocation, NotSent, Target

LISTERS_TRIED = 3
# It stands for the owners' resources, whose very names are private.
ANY_RESOURCE = {"uriTemplate": "{uri}", "name": "any of the user's own"}


class PersonalServer(Server):
    _lister: str | None = None
    """Whose list is offered, if that is known."""

    @cached_property
    def _config(self) -> ServerConfig:
        assert self.entry.config
        return self.entry.config

    @cached_property
    def _seats(self) -> Seats:
        return Seats(self._config.max_connections, self._config.idle_seconds, self._connect)

    @property
    def state(self) -> State:
        """One owner's failure may be that of their credential, so only a server that can't be reached is down."""
        own = [seat.server for seat in self._seats.by_owner.values()]
        if any(server.unreachable for server in own) and not any(server.connection for server in own):
            return "down"
        return "ready" if self.heard_from else "waiting" if self.tried.is_set() else "connecting"

    @property
    def error(self) -> str | None:
        listers = " or ".join(self._config.tools_from)
        waiting = f"No tools are offered until {listers} has connected with a credential. See `toolsFrom` in mcp.json."
        return {"down": "it can't be reached or started", "waiting": waiting}.get(self.state)

    async def _keep_warm(self, config: ServerConfig, after: asyncio.Task[None] | None) -> None:
        try:
            await self._recall_listing()
            self.heard_from |= self.listing != Listing()
            if after:
                await asyncio.wait([after])
            await self._list()
        finally:
            self.tried.set()

    async def _list(self) -> None:
        holders = await self._vault.holders(self.entry.name) if self._vault else []
        for owner in list(filter(self._lists, holders))[:LISTERS_TRIED]:
            with suppress(ToolFailed, NotSent):
                async with self.serving(owner) as own:
                    if own.connection:
                        return self._heard(owner, own)
        return None

    def _lists(self, owner: str) -> bool:
        return matches([owner], self._config.tools_from)

    def _connect(self, owner: str) -> Server:
        def heard(_change: Change) -> None:
            self._heard(owner, own)

        own = _Own(self.entry, self._settings, self._redact, self._sampler, Cache(None), heard, self._vault, owner)
        own.offered = self
        return own

    def _heard(self, owner: str, own: Server) -> None:
        """Nothing but tools is passed on, and only those of an owner whom the operator has named."""
        if self._lists(owner):
            theirs, self._lister, self.heard_from = own.listing, owner, True
            self._adopt(Listing(theirs.tools, theirs.left_out, [], [ANY_RESOURCE] if theirs.resources else []))

    @asynccontextmanager
    async def _seated(self, owner: str) -> AsyncIterator[Server]:
        try:
            credential = await (await account_at(self.entry, owner, self._vault)).usable()
        except NoCredential as error:
            self._seats.vacate(owner)
            raise ToolFailed(f"Nothing was done. {error}") from None
        with self._seats.taken(owner, credential) as own:
            yield own

    @asynccontextmanager
    async def serving(self, owner: str) -> AsyncIterator[Server]:
        async with self._seated(owner) as own:
            await own.reconnect()
            yield own

    async def send(self, target: Target, invocation: Invocation, answers: Json | None, state: str | None) -> Any:
        self._calls += 1
        self._idle.clear()
        try:
            async with self._seated(invocation.run.owner) as own:
                return await own.send(target, invocation, answers, state)
        finally:
            self._landed()

    async def reconnect(self) -> None:
        await self.tried.wait()
        if self.state != "ready":
            await self._list()

    async def listed(self) -> None:
        await self.tried.wait()

    def renew(self, owner: str) -> None:
        self._seats.vacate(owner)

    async def follow(self, owner: str) -> None:
        self.renew(owner)
        if self._lists(owner):
            await self._list()

    async def forget(self, owner: str) -> None:
        await self._seats.evict(owner)
        if self._lists(owner) and self._lister in (owner, None):
            self._lister, self.heard_from = None, False
            self._adopt(Listing())
            await self._list()
            if self._storing:
                await self._storing

    async def close(self) -> None:
        await super().close()
        self.tried.set()
        await self._seats.close()


class _Own(Server):
    offered: Server

    def _objection(self, name: str, admitted: Listed | None) -> str | None:
        """The call was admitted by the list that everybody is offered, and may be repeated if that says it reads."""
        own, offered = self.listing.tools.get(name), self.offered.listing.tools.get(name)
        if not own:
            return "The server does not offer this tool to you, so it was not run."
        if offered and offered.read_only and not own.read_only:
            return "The tool is offered as read-only, but for you it is not, so it was not run."
        return super()._objection(name, admitted or own)
