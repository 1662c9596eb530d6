"""One session with a server. One task opens and closes it, and any task may call through it."""

import asyncio
import time
from collections import deque
from collections.abc import Callable
from contextlib import AsyncExitStack, suppress
from dataclasses import dataclass
from importlib.metadata import version
from typing import Any

import httpx2
import mcp_types as mcp
from mcp import Client
from mcp.shared.exceptions import ConnectionClosedError, MCPError
from mcp_types.version import MODERN_PROTOCOL_VERSIONS
from pydantic import ValidationError
from pydantic_ai import ToolFailed

from app.core.encoding import Json, new_id
from app.core.errors import NarthexError, innermost
from app.tools.mcp.config import ServerConfig
from app.tools.mcp.exchange import content_of, elicit, sample
from app.tools.mcp.listing import Listing
from app.tools.mcp.transports import SessionLost, open_transport
from app.tools.tool import CallLost, InputNeeded, Invocation, NotSent, Sampler

MAX_PAGES = 1000
LANDING_CHECKS = 100
RELISTEN_SECONDS = 5
IDENTITY = mcp.Implementation(name="narthex", version=version("narthex"))


@dataclass(eq=False)
class Flight:
    invocation: Invocation
    deadline: asyncio.Timeout
    questions: set[asyncio.Task[mcp.ElicitResult]]


class Connection:
    def __init__(
        self,
        name: str,
        config: ServerConfig,
        call_seconds: float,
        sampler: Sampler,
        on_tools: Callable[[Listing], None],
    ) -> None:
        self._name, self._config, self._call_seconds = name, config, call_seconds
        self._sampler, self._on_tools = sampler, on_tools
        self._client: Client | None = None
        self._flights: list[Flight] = []
        self._abandoned: dict[str, float] = {}  # owners whose calls the server may still be working on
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
            offered = client.server_capabilities.tools
            if client.protocol_version in MODERN_PROTOCOL_VERSIONS and offered and offered.list_changed:
                stack.callback(asyncio.create_task(self._listen(client)).cancel)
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
            open_transport(self._name, kind, self._config, self._last_words, self.end),
            mode="legacy" if kind == "sse" else "auto",
            client_info=IDENTITY,
            elicitation_callback=self._elicit,
            sampling_callback=self._sample if self._config.sampling else None,
            message_handler=self._notice,
            middleware=[self._sift],
            validate_tool_results=False,
            cache=None,
        )

    def explain(self, error: BaseException | None) -> str:
        error = error and innermost(error)
        if isinstance(error, FileNotFoundError):
            return f"'{self._config.command}' or its folder was not found. Install it, or give its full path"
        if isinstance(error, TimeoutError):
            reason = "it did not answer in time (NARTHEX_CONNECT_SECONDS)"
        else:
            cause = error and (error.__cause__ or error)
            reason = str(cause or "the connection closed").partition("\n")[0] or type(cause).__name__
        return f"{reason}. Its last output: {' | '.join(self._last_words)}" if self._last_words else reason

    async def _list(self, client: Client) -> Listing:
        self._listing, cursor = Listing(), None
        for _ in range(MAX_PAGES if client.server_capabilities.tools else 0):
            if not (cursor := (await client.list_tools(cursor=cursor)).next_cursor):
                break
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
        result = await call_next(message)
        if message.method == "tools/list":
            return result | {"tools": await asyncio.to_thread(self._listing.take, result.get("tools") or [])}
        return result

    async def _notice(self, message: object) -> None:
        if isinstance(message, mcp.ToolListChangedNotification):
            self._news.set()

    async def _listen(self, client: Client) -> None:
        while True:
            with suppress(Exception):  # a stream that drops is opened again, and a dead server shows at the relisting
                async with client.listen(tools_list_changed=True) as changes:
                    self._news.set()
                    async for _ in changes:
                        self._news.set()
            await asyncio.sleep(RELISTEN_SECONDS)
            self._news.set()

    async def call(self, tool: str, invocation: Invocation, answers: Json | None, state: str | None) -> Any:
        if not (self._client and self.usable):
            raise NotSent("the connection closed")
        try:
            async with asyncio.timeout(self._call_seconds) as deadline:
                result = await self._fly(Flight(invocation, deadline, set()), tool, answers, state)
        except TimeoutError:
            raise CallLost(f"the server did not answer in {self._call_seconds:g} s") from None
        except MCPError as error:
            raise self._classify(error) from None
        except OSError as error:
            raise CallLost(f"the connection broke ({error})") from None
        except ValidationError:
            raise CallLost("the server's answer was malformed") from None
        if isinstance(result, mcp.InputRequiredResult):
            raise InputNeeded(result.model_dump(by_alias=True, mode="json", exclude_none=True))
        return content_of(result)

    async def _fly(self, flight: Flight, tool: str, answers: Json | None, state: str | None) -> Any:
        assert self._client
        self._flights.append(flight)
        try:
            return await self._client.session.call_tool(
                tool,
                flight.invocation.arguments,
                input_responses=answers,
                request_state=state,
                allow_input_required=True,
            )
        except asyncio.CancelledError:
            self._abandoned[flight.invocation.run.owner] = time.monotonic() + self._call_seconds
            raise
        finally:
            self._flights.remove(flight)
            for question in flight.questions:
                question.cancel()
            if flight.questions:
                await asyncio.wait(flight.questions)

    def _classify(self, error: MCPError) -> Exception:
        # The same causes can come from the SDK's attempt to resume the stream of a call that did arrive.
        cause, posting = error.__cause__, error.message.startswith("HTTP request failed")
        if posting and isinstance(cause, SessionLost | httpx2.ConnectError | httpx2.ConnectTimeout):
            return NotSent(str(cause) or "it could not be reached")
        unreadable = error.code == mcp.PARSE_ERROR or error.message.startswith(("SSE stream", "Unexpected content"))
        if isinstance(error, ConnectionClosedError) or unreadable:
            return CallLost(f"the connection to the server was lost ({cause or error.message})")
        return ToolFailed(error.message)

    def _asker(self) -> Flight | None:
        """The handshake revisions don't say which call a request is for, and a guess could reach the wrong owner."""
        owners = {owner for owner, until in self._abandoned.items() if until > time.monotonic()}
        sole = len(self._flights) == 1 and owners <= {self._flights[0].invocation.run.owner}
        return self._flights[0] if sole else None

    async def _elicit(self, context: Any, params: mcp.ElicitRequestParams) -> mcp.ElicitResult:
        if not (flight := self._asker()) or flight.deadline.expired():
            return mcp.ElicitResult(action="decline")
        question = asyncio.create_task(elicit(flight.invocation, f"input.{new_id()}", params, in_flight=True))
        flight.questions.add(question)
        flight.deadline.reschedule(None)
        try:
            await asyncio.wait([question])
        finally:
            question.cancel()
            flight.questions.discard(question)
            if flight in self._flights and not flight.questions:
                flight.deadline.reschedule(asyncio.get_running_loop().time() + self._call_seconds)
        return mcp.ElicitResult(action="cancel") if question.cancelled() else question.result()

    async def _sample(self, context: Any, params: mcp.CreateMessageRequestParams) -> Any:
        if not self._flights:
            return mcp.ErrorData(code=mcp.INVALID_REQUEST, message="Sampling is offered only during a tool call.")
        try:
            return await sample(self._sampler, self._flights[0].invocation.run, params)
        except NarthexError as error:
            return mcp.ErrorData(code=mcp.INTERNAL_ERROR, message=f"The model gave no answer: {error.code}.")
