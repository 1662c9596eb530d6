"""One configured server, kept connected."""

import asyncio
import logging
import time
from collections.abc import Callable
from contextlib import suppress
from importlib import import_module
from typing import TYPE_CHECKING, Any, Literal

from pydantic_ai import ToolFailed

from app.core.encoding import Json, digest
from app.core.loading import importing
from app.core.redaction import Redactor
from app.core.settings import Settings
from app.db.cache import Cache
from app.tools.mcp.breaker import Breaker
from app.tools.mcp.config import Entry, ServerConfig
from app.tools.mcp.listing import Listing
from app.tools.tool import CallLost, Change, InputNeeded, Invocation, NotSent, Sampler, Target

if TYPE_CHECKING:
    from app.tools.mcp.changes import Changes
    from app.tools.mcp.connection import Connection

logger = logging.getLogger(__name__)

State = Literal["connecting", "ready", "down", "invalid", "disabled"]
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
    ) -> None:
        self.entry, self._settings, self._redact, self._sampler = entry, settings, redact, sampler
        self._cache, self._on_change = cache, on_change
        self.changes: Changes | None = None
        self.breaker = Breaker(settings.breaker_seconds)
        self.listing = Listing()
        """The last list is kept while the server is down, even over a restart, so that a call can reconnect it."""
        self.heard_from = False
        self._storing: asyncio.Task[None] | None = None
        self.error = entry.error and redact(entry.error)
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
        return "ready" if self.connection else "down" if self.tried.is_set() else "connecting"

    @property
    def connection(self) -> "Connection | None":
        return self._connection if self._connection and self._connection.usable else None

    def start(self, after: asyncio.Task[None] | None = None) -> None:
        if self.entry.config:
            self._task = asyncio.create_task(self._keep_warm(self.entry.config, after), name=f"mcp {self.entry.name}")

    async def _keep_warm(self, config: ServerConfig, after: asyncio.Task[None] | None) -> None:
        if not self.listing.tools and (stored := await self._cache.get([self._key])):
            self.listing = await asyncio.to_thread(Listing.parse, stored[self._key])
            self._on_change(Change("tools"))
        module = await importing(lambda: import_module("app.tools.mcp.connection"))
        self.changes = module.Changes(self._on_change)
        if after:
            await asyncio.wait([after])
        backoff, call_seconds = 0.5, config.timeout_seconds or self._settings.tool_seconds
        while True:
            began, failure, attempt = time.monotonic(), None, self._attempt_ended
            flights = module.Flights(call_seconds, self._sampler, self._redact)
            connection = module.Connection(self.entry.name, config, flights, self._take_tools, self.changes)
            self._connection, self._offered = connection, False
            try:
                await connection.serve(self._settings.connect_seconds)
            except Exception as error:
                failure = error
            connection.end()
            if (task := asyncio.current_task()) and task.cancelling():  # the SDK may swallow a cancellation
                return
            self.error = self._redact(connection.explain(failure))
            logger.warning("MCP server '%s' is down: %s", self.entry.name, self.error)
            if not attempt.is_set():
                self._end_attempt()
            backoff = 1 if time.monotonic() - began > 2 * LONGEST_BACKOFF else min(backoff * 2, LONGEST_BACKOFF)
            with suppress(TimeoutError):
                await asyncio.wait_for(self._wanted.wait(), backoff)

    @property
    def _key(self) -> str:
        return digest("listing", self.entry.fingerprint)

    async def _store(self, listing: Listing) -> None:
        await self._cache.put({self._key: await asyncio.to_thread(listing.encode)})

    def _take_tools(self, listing: Listing) -> None:
        self.error, self.heard_from = None, True
        if listing != self.listing:
            self.listing = listing
            self._storing = asyncio.create_task(self._store(listing))
            self._on_change(Change("tools"))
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

    async def listed(self) -> None:
        """Keep trying until it has given its tools, as it may be starting beside the gateway."""
        with suppress(TimeoutError):
            async with asyncio.timeout(self._settings.connect_seconds):
                while self._task and not self.heard_from:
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
            self._calls -= 1
            if not self._calls:
                self._idle.set()
        self.breaker.succeed()
        return result

    async def _send(self, target: Target, invocation: Invocation, answers: Json | None, state: str | None) -> Any:
        admitted = self.listing.tools.get(target.name)
        await self.reconnect()
        if not (connection := self.connection):
            raise NotSent(self.error)
        if target.method == "tools/call" and self.listing.tools.get(target.name) != admitted:
            raise ToolFailed("The tool changed when its server came back, so it was not run.")
        await invocation.begin()
        try:
            return await connection.call(target, invocation, answers, state)
        except NotSent:
            invocation.rest()
            connection.end()
            raise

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
