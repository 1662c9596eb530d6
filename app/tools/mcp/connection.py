"""One session with a server. One task opens and closes it, and any task may call through it."""

import asyncio
from collections import deque
from collections.abc import Callable
from contextlib import AsyncExitStack, suppress
from contextvars import ContextVar
from importlib.metadata import version
from typing import Any, Literal

import httpx2
import mcp_types as mcp
from mcp import Client
from mcp.shared.exceptions import ConnectionClosedError, MCPError
from pydantic import ValidationError
from pydantic_ai import ToolFailed

from app.core.encoding import Json
from app.core.errors import innermost
from app.core.events import ToolProgress
from app.tools.mcp.account import Account, NoCredential
from app.tools.mcp.changes import Changes
from app.tools.mcp.config import ServerConfig
from app.tools.mcp.exchange import content_of, wire
from app.tools.mcp.flights import Flights
from app.tools.mcp.listing import Listing
from app.tools.mcp.transports import OutOfScope, Refused, SessionLost, open_transport
from app.tools.tool import CallLost, InputNeeded, Invocation, NotSent, Relay, Target, TimedOut

MAX_PAGES = 1000
LANDING_CHECKS = 100
GLANCE_SECONDS = 2
GLANCED_RESOURCES = 20
IDENTITY = mcp.Implementation(name="narthex", version=version("narthex"))
CAPABILITIES, LOGS = mcp.CLIENT_CAPABILITIES_META_KEY, mcp.LOG_LEVEL_META_KEY

_relay: ContextVar[Relay | None] = ContextVar("relay", default=None)
"""That of this task's call. On 2026-07-28 each request says what its own client can do."""


class Connection:
    def __init__(
        self,
        name: str,
        config: ServerConfig,
        flights: Flights,
        on_tools: Callable[[Listing], None],
        changes: Changes,
        account: Account | None,
    ) -> None:
        self._name, self._config, self._flights, self._on_tools = name, config, flights, on_tools
        self._changes, self._account = changes, account
        self._client: Client | None = None
        self._listing = Listing()
        self._news = asyncio.Event()
        self._ended = False
        self._last_words: deque[str] = deque(maxlen=3)

    @property
    def usable(self) -> bool:
        return self._client is not None and not self._ended

    def end(self) -> None:
        self._ended = True
        self._news.set()

    async def serve(self, connect_seconds: float) -> None:
        """Connect, then keep the tool list fresh until the session ends."""
        if self._account:
            self._config = await self._account.open()
        try:
            await self._serve(self._config.type or "http", connect_seconds)
        except (MCPError, ExceptionGroup) as error:
            if self._config.type or self._client or isinstance(innermost(error), ConnectionClosedError):
                raise
            await self._serve("sse", connect_seconds)  # a bare URL may be either kind

    async def _serve(self, kind: str, connect_seconds: float) -> None:
        async with asyncio.timeout(connect_seconds) as deadline, AsyncExitStack() as stack:
            self._ended = False
            self._news.clear()
            client = await stack.enter_async_context(self._new_client(kind))
            stack.callback(asyncio.create_task(self._changes.follow(client, self._news.set)).cancel)
            listing = await self._list(client)
            self._client = client
            self._on_tools(listing)
            deadline.reschedule(None)
            while await self._news.wait() and not self._ended:
                self._news.clear()
                await self._list_again(client, connect_seconds)
            for _ in range(LANDING_CHECKS):  # a call that is about to be turned away unread is not lost
                if self._flights:
                    await asyncio.sleep(0.02)

    def _new_client(self, kind: str) -> Client:
        return Client(
            open_transport(self._name, kind, self._config, self._last_words, self.end, self._account),
            mode="legacy" if kind == "sse" else "auto",
            client_info=IDENTITY,
            elicitation_callback=self._flights.elicit,
            sampling_callback=self._flights.sample if self._config.sampling else None,
            logging_callback=self._flights.log,
            message_handler=self._changes.notice,
            middleware=[self._sift],
            validate_tool_results=False,
            cache=None,
        )

    def explain(self, error: BaseException | None) -> str:
        error = error and innermost(error)
        if isinstance(error, FileNotFoundError):
            return f"'{self._config.command}' or its folder was not found. Install it, or give its full path"
        if self._account and self._stream_refused(error):
            return self._account.lacking("it refused the stored one")
        if isinstance(error, TimeoutError):
            reason = "it did not answer in time (NARTHEX_CONNECT_SECONDS)"
        else:
            cause = error and (error.__cause__ or error)
            reason = str(cause or "the connection closed").partition("\n")[0] or type(cause).__name__
        reason = self._account.mask(reason) if self._account else reason
        return f"{reason}. Its last output: {' | '.join(self._last_words)}" if self._last_words else reason

    def blame(self, error: BaseException | None) -> Literal["credential", "address"] | None:
        error = error and innermost(error)
        causes = error, error and error.__cause__
        refused = any(isinstance(cause, NoCredential | Refused | OutOfScope) for cause in causes)
        if refused or self._stream_refused(error):
            return "credential"
        absent = FileNotFoundError | PermissionError | httpx2.ConnectError | httpx2.ConnectTimeout
        return "address" if any(isinstance(cause, absent) for cause in causes) else None

    def _stream_refused(self, error: BaseException | None) -> bool:
        """The SSE transport has no hook on its responses."""
        status = error.response.status_code if isinstance(error, httpx2.HTTPStatusError) else None
        return status in (401, 403) and bool(self._account and self._account.config.takes_credential)

    async def _list(self, client: Client) -> Listing:
        self._listing, cursor = Listing(), None
        for _ in range(MAX_PAGES if client.server_capabilities.tools else 0):
            if not (cursor := (await client.list_tools(cursor=cursor)).next_cursor):
                break
        # The tools are worth having even from a server that is slow or wrong about the rest.
        with suppress(MCPError, TimeoutError, ValidationError):
            async with asyncio.timeout(GLANCE_SECONDS):
                self._listing.prompts = await _offers(client, "prompts", MAX_PAGES)
                for kind in ("resourceTemplates", "resources"):
                    self._listing.resources += (await _offers(client, kind, 1))[:GLANCED_RESOURCES]
        return self._listing

    async def _list_again(self, client: Client, seconds: float) -> None:
        try:
            async with asyncio.timeout(seconds):
                self._on_tools(await self._list(client))
        except (MCPError, TimeoutError):
            if not self._flights:
                raise
            # It may only be busy, and its calls must not pay for that.
            asyncio.get_running_loop().call_later(1, self._news.set)

    async def _sift(self, message: Any, call_next: Any) -> Any:
        """See the list before the SDK does, since it refuses the whole of one that holds a bad tool."""
        if CAPABILITIES in message.meta and (relay := _relay.get()):
            message = message.with_meta({CAPABILITIES: message.meta[CAPABILITIES] | relay.capabilities, LOGS: "debug"})
        result = await call_next(message)
        if message.method == "tools/list":
            return result | {"tools": await asyncio.to_thread(self._listing.take, result.get("tools") or [])}
        return result

    async def offers(self, kind: str) -> list[Json]:
        """All of its `prompts`, `resources` or `resourceTemplates`."""
        assert self._client
        return await _offers(self._client, kind, MAX_PAGES)

    async def complete(self, params: mcp.CompleteRequestParams) -> mcp.CompleteResult | None:
        if not (self._client and self._client.server_capabilities.completions):
            return None
        request = mcp.CompleteRequest(params=params.model_copy(update={"meta": None}))
        return await self._client.session.send_request(request, mcp.CompleteResult, self._flights.seconds)

    async def call(self, target: Target, invocation: Invocation, answers: Json | None, state: str | None) -> Any:
        if not (self._client and self.usable):
            raise NotSent("the connection closed")
        relay = invocation.relay
        _relay.set(relay)
        try:
            async with self._flights.flying(invocation):
                result = await self._send(target, invocation, input_responses=answers, request_state=state)
        except TimeoutError:
            raise TimedOut(f"the server did not answer in {self._flights.seconds:g} s") from None
        except MCPError as error:
            if isinstance(failure := self._classify(error), ToolFailed) and relay:
                relay.answer = {"error": wire(error.error)}
            raise failure from None
        except OSError as error:
            raise CallLost(f"the connection broke ({error})") from None
        except ValidationError:
            raise CallLost("the server's answer was malformed") from None
        if isinstance(result, mcp.InputRequiredResult):
            raise InputNeeded(wire(result))
        if relay:
            relay.answer = {"result": wire(result)}
        return content_of(result)

    async def _send(self, target: Target, invocation: Invocation, **round: Any) -> Any:
        async def report(progress: float, total: float | None, message: str | None) -> None:
            invocation.run.emit(ToolProgress(invocation.call.id, message, progress, total))

        assert self._client
        session, name, arguments = self._client.session, target.name, invocation.arguments
        round["allow_input_required"] = True
        if target.method == "tools/call":
            return await session.call_tool(name, arguments, None, report if invocation.relay else None, **round)
        if target.method == "prompts/get":
            return await session.get_prompt(name, arguments, **round)
        return await session.read_resource(name, **round)

    def _classify(self, error: MCPError) -> Exception:
        # The same causes can come from the SDK's attempt to resume the stream of a call that did arrive.
        cause, posting = error.__cause__, error.message.startswith("HTTP request failed")
        if posting and isinstance(cause, OutOfScope):  # a new session would do no better
            return ToolFailed(f"Nothing was done. {cause}")
        if posting and isinstance(cause, SessionLost | httpx2.ConnectError | httpx2.ConnectTimeout):
            return NotSent(str(cause) or "it could not be reached")
        unreadable = error.code == mcp.PARSE_ERROR or error.message.startswith(("SSE stream", "Unexpected content"))
        if isinstance(error, ConnectionClosedError) or unreadable:
            return CallLost(f"the connection to the server was lost ({cause or error.message})")
        return ToolFailed(error.message)


async def _offers(client: Client, kind: str, pages: int) -> list[Json]:
    items, cursor = [], None
    offered = client.server_capabilities.prompts if kind == "prompts" else client.server_capabilities.resources
    lists: Json = {"prompts": client.list_prompts, "resources": client.list_resources}
    for _ in range(pages if offered else 0):
        try:
            page = wire(await lists.get(kind, client.list_resource_templates)(cursor=cursor))
        except MCPError as error:
            if error.code != mcp.METHOD_NOT_FOUND:  # many servers with resources have no templates
                raise
            break
        items += page[kind]
        if not (cursor := page.get("nextCursor")):
            break
    return items
