"""One configured server, kept connected."""

import asyncio
import logging
import time
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager, suppress
from contextvars import Context
from importlib import import_module
from typing import TYPE_CHECKING, Any, Literal

from pydantic_ai import ToolFailed

from app.core.encoding import Json, digest
from app.core.loading import importing
from app.core.redaction import Redactor
from app.core.settings import Settings
from app.db.cache import Cache
from app.team.vault import GATEWAY, Vault
from app.tools.mcp.account import account_at
from app.tools.mcp.breaker import Breaker
from app.tools.mcp.config import Entry, ServerConfig
from app.tools.mcp.listing import Listed, Listing
from app.tools.tool import CallLost, Change, InputNeeded, Invocation, NotSent, Sampler, Target

if TYPE_CHECKING:
    from app.tools.mcp.changes import Changes
    from app.tools.mcp.connection import Connection

logger = logging.getLogger(__name__)

State = Literal["connecting", "ready", "waiting", "down", "invalid", "disabled"]
LONGEST_BACKOFF = 60
CLOSE_SECONDS = 4


class Server:
    def __init__(
        self,
        entry: Entry,
        settings: Settings,
        redact: Redactor,
        sampler: Sampler,
        cache: Cache,
        on_change: Callable[[Change], None],
        vault: Vault | None = None,
        owner: str = GATEWAY,
    ) -> None:
        self.entry, self._settings, self._redact, self._sampler = entry, settings, redact, sampler
        self._cache, self._on_change, self._vault, self._owner = cache, on_change, vault, owner
        self.changes: Changes | None = None
        self.breaker = Breaker(settings.breaker_seconds)
        self.listing = Listing()
        """The last list is kept while the server is down, even over a restart, so that a call can reconnect it."""
        self.heard_from = False
        self._storing: asyncio.Task[None] | None = None
        self._error = entry.error and redact(entry.error)
        self._blamed: str | None = None
        self.tried = asyncio.Event()
        """Set once the first attempt to connect has ended, either way."""
        self._connection: Connection | None = None
        self._attempt_ended = asyncio.Event()
        self._wanted = asyncio.Event()
        self._offered = False
        self._calls = 0
        self._idle = asyncio.Event()
        self._idle.set()
        self._task: asyncio.Task[None] | None = None
        if not entry.config:
            self.tried.set()

    @property
    def state(self) -> State:
        if not self.entry.config:
            return "invalid" if self.error else "disabled"
        if self.connection:
            return "ready"
        return "waiting" if self._blamed == "credential" else "down" if self.tried.is_set() else "connecting"

    @property
    def error(self) -> str | None:
        return self._error

    @property
    def unreachable(self) -> bool:
        return self._blamed == "address"

    @property
    def connection(self) -> "Connection | None":
        return self._connection if self._connection and self._connection.usable else None

    def start(self, after: asyncio.Task[None] | None = None) -> None:
        if self.entry.config:
            # It outlives the call that may have started it, so it takes nothing of that call's context.
            work = self._keep_warm(self.entry.config, after)
            self._task = asyncio.create_task(work, name=f"mcp {self.entry.name}", context=Context())

    async def _keep_warm(self, config: ServerConfig, after: asyncio.Task[None] | None) -> None:
        await self._recall_listing()
        module = await importing(lambda: import_module("app.tools.mcp.connection"))
        self.changes = module.Changes(self._on_change)
        account = await account_at(self.entry, self._owner, self._vault) if config.oauth or self._owner else None
        if after:
            await asyncio.wait([after])
        backoff, call_seconds = 0.5, config.timeout_seconds or self._settings.tool_seconds
        while True:
            began, failure, attempt = time.monotonic(), None, self._attempt_ended
            flights = module.Flights(call_seconds, self._sampler, self._redact)
            connection = module.Connection(self.entry.name, config, flights, self._take_tools, self.changes, account)
            self._connection, self._offered = connection, False
            try:
                await connection.serve(self._settings.connect_seconds)
            except Exception as error:
                failure = error
            connection.end()
            if (task := asyncio.current_task()) and task.cancelling():  # the SDK may swallow a cancellation
                return
            self._error, self._blamed = self._redact(connection.explain(failure)), connection.blame(failure)
            if not (waiting := self.state == "waiting"):
                whose = self._owner and f" for {self._owner}"
                logger.warning("MCP server '%s' is down%s: %s", self.entry.name, whose, self.error)
            if not attempt.is_set():
                self._end_attempt()
            backoff = 1 if time.monotonic() - began > 2 * LONGEST_BACKOFF else min(backoff * 2, LONGEST_BACKOFF)
            with suppress(TimeoutError):  # to keep trying a refused credential could get its owner locked out
                await asyncio.wait_for(self._wanted.wait(), None if waiting and self._owner else backoff)

    async def _recall_listing(self) -> None:
        if not self.listing.tools and (stored := await self._cache.get([self._key])):
            self.listing = await asyncio.to_thread(Listing.parse, stored[self._key])
            self._on_change(Change("tools"))

    @property
    def _key(self) -> str:
        return digest("listing", self.entry.fingerprint)

    async def _store(self, listing: Listing, after: asyncio.Task[None] | None) -> None:
        if after:
            await asyncio.wait([after])
        await self._cache.put({self._key: await asyncio.to_thread(listing.encode)})

    def _adopt(self, listing: Listing) -> None:
        if listing != self.listing:
            self.listing = listing
            self._storing = asyncio.create_task(self._store(listing, self._storing))
            self._on_change(Change("tools"))

    def _take_tools(self, listing: Listing) -> None:
        self._error, self._blamed, self.heard_from = None, None, True
        self._adopt(listing)
        if not self._offered:  # a new session may have other prompts and resources
            self._offered = True
            self._on_change(Change("prompts"))
            self._on_change(Change("resources"))
        self._end_attempt()

    def _end_attempt(self) -> None:
        self.tried.set()
        self._wanted.clear()
        self._attempt_ended.set()
        self._attempt_ended = asyncio.Event()

    async def reconnect(self) -> None:
        """If it is down, try now rather than after the backoff."""
        if self._task and self.state != "ready":
            self._wanted.set()
            await self._attempt_ended.wait()

    @asynccontextmanager
    async def serving(self, owner: str) -> AsyncIterator["Server"]:
        """The server as this owner reaches it, after an attempt to connect."""
        await self.reconnect()
        yield self

    def renew(self, owner: str) -> None:
        """The credential that this owner's calls use has changed."""
        if self._connection:
            self._connection.end()
        self._wanted.set()

    async def follow(self, owner: str) -> None:
        """That credential was changed on another replica."""
        if owner == GATEWAY:
            self.renew(owner)
            await self.reconnect()

    async def forget(self, owner: str) -> None:
        """Drop all that is this owner's. A shared connection has nothing of the kind."""

    async def listed(self) -> None:
        """Keep trying until it has given its tools, as it may be starting beside the gateway."""
        with suppress(TimeoutError):
            async with asyncio.timeout(self._settings.connect_seconds):
                while self._task and not self.heard_from and self.state != "waiting":
                    await self.reconnect()
                    await asyncio.sleep(0 if self.heard_from else 1)

    async def send(self, target: Target, invocation: Invocation, answers: Json | None, state: str | None) -> Any:
        if not self.breaker.admit():
            raise ToolFailed(f"The server '{self.entry.name}' keeps failing, so it was not called. Try again later.")
        self._calls += 1
        self._idle.clear()
        try:
            try:
                result = await self._send(target, invocation, answers, state)
            except NotSent:  # so it is safe to try a new session, even for a write
                result = await self._send(target, invocation, answers, state)
        except NotSent as error:
            self.breaker.fail()
            raise ToolFailed(f"The server '{self.entry.name}' is down, so nothing was done: {error}") from None
        except CallLost:
            self.breaker.fail()
            if self.breaker.state == "open" and self._calls == 1 and self._connection:  # it may be hung
                self._connection.end()
            raise
        except (ToolFailed, InputNeeded):
            self.breaker.succeed()
            raise
        finally:
            self._landed()
        self.breaker.succeed()
        return result

    def _landed(self) -> None:
        self._calls -= 1
        if not self._calls:
            self._idle.set()

    async def _send(self, target: Target, invocation: Invocation, answers: Json | None, state: str | None) -> Any:
        admitted = self.listing.tools.get(target.name)
        await self.reconnect()
        if not (connection := self.connection):
            raise ToolFailed(f"Nothing was done. {self.error}") if self.state == "waiting" else NotSent(self.error)
        if target.method == "tools/call" and (objection := self._objection(target.name, admitted)):
            raise ToolFailed(objection)
        await invocation.begin()
        try:
            return await connection.call(target, invocation, answers, state)
        except NotSent:
            invocation.rest()
            connection.end()
            raise

    def _objection(self, name: str, admitted: Listed | None) -> str | None:
        changed = self.listing.tools.get(name) != admitted
        return "The tool changed when its server came back, so it was not run." if changed else None

    @property
    def busy(self) -> bool:
        return self._calls > 0

    async def retire(self) -> None:
        """Close once the calls in flight have ended."""
        try:
            await self._idle.wait()
        finally:
            await self.close()

    async def close(self) -> None:
        if task := self._task:
            self._task = None
            # A second cancellation cuts short a goodbye that the server isn't answering.
            while not task.done():
                task.cancel()
                await asyncio.wait([task], timeout=CLOSE_SECONDS)
            self._end_attempt()
