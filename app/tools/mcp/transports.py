"""Opens a server's transport, and says when it ends."""

import asyncio
from collections import deque
from collections.abc import AsyncIterator, Callable
from contextlib import AsyncExitStack, asynccontextmanager
from dataclasses import replace
from functools import partial
from typing import Any

import anyio
import httpx2
from mcp.client.sse import sse_client
from mcp.client.streamable_http import streamable_http_client
from mcp.shared.message import SessionMessage

from app.core.loading import importing
from app.tools.mcp.account import Account
from app.tools.mcp.config import ServerConfig
from app.tools.mcp.stdio import LARGEST_MESSAGE, open_stdio

QUIET_SECONDS = 365 * 86400  # calls have their own timeout, and an idle stream is no fault


class SessionLost(httpx2.RequestError):
    """The server turned the request away unread."""


class Refused(httpx2.ConnectError):
    """An account's credential is missing, or was not accepted."""


class OutOfScope(httpx2.ConnectError):
    """The token is good, but not for this request."""


async def _classify(account: Account | None, response: httpx2.Response) -> None:
    """The SDK reports every HTTP error alike, but these differ in whether the call may have run."""
    request, status = response.request, response.status_code
    if request.method != "POST" or status < 400:
        return
    if status in (401, 403):
        if account and account.auth:  # which has yet to see the response, and may get another token
            return
        if account:
            raise Refused(account.lacking(f"it refused the stored one with HTTP {status}"))
        raise httpx2.ConnectError(f"HTTP {status}: check the credentials in `headers`")
    if status in (400, 404) and "mcp-session-id" in request.headers:
        raise SessionLost(f"HTTP {status}: the server forgot the session")
    if status >= 500 and b'"tools/call"' in request.content:
        raise httpx2.RemoteProtocolError(f"HTTP {status}")


class _SseClient(httpx2.AsyncClient):
    """After one failed POST the SDK's SSE transport sends nothing more, though its stream stays open."""

    def __init__(self, on_failure: Callable[[], None], **options: Any) -> None:
        super().__init__(**options)
        self._on_failure = on_failure

    async def send(self, request: httpx2.Request, **options: Any) -> httpx2.Response:
        response = None
        try:
            return (response := await super().send(request, **options))
        finally:
            if response is None or response.is_error:
                self._on_failure()


@asynccontextmanager
async def open_transport(
    name: str,
    kind: str,
    config: ServerConfig,
    last_words: deque[str],
    on_end: Callable[[], None],
    account: Account | None,
) -> AsyncIterator[tuple[Any, Any]]:
    async with AsyncExitStack() as stack:
        url, auth = config.url or "", account.auth if account else None
        transport: Any
        if kind == "stdio":
            transport = open_stdio(name, config, last_words, account.mask if account else str)
        elif kind == "sse":
            client = partial(_SseClient, on_end)
            patience: Any = {"timeout": 30, "sse_read_timeout": QUIET_SECONDS, "max_sse_event_size": LARGEST_MESSAGE}
            transport = sse_client(url, config.headers, auth=auth, httpx_client_factory=client, **patience)
        else:
            timeout = httpx2.Timeout(10, read=QUIET_SECONDS, pool=None)
            hooks: Any = {"response": [partial(_classify, account)]}
            http = await importing(
                lambda: httpx2.AsyncClient(headers=config.headers, auth=auth, timeout=timeout, event_hooks=hooks)
            )
            await stack.enter_async_context(http)
            transport = streamable_http_client(
                url, http_client=http, max_sse_event_size=LARGEST_MESSAGE, keep_open_on_network_error=True
            )
        incoming, outgoing = await stack.enter_async_context(transport)
        relayed, received = anyio.create_memory_object_stream[Any]()

        async def relay() -> None:
            with relayed:
                try:
                    async for message in incoming:
                        await relayed.send(_masked(message, account) if account else message)
                except (anyio.BrokenResourceError, anyio.ClosedResourceError, OSError, ValueError) as error:
                    last_words.extend(filter(None, [str(error)]))
                finally:
                    on_end()

        stack.callback(asyncio.create_task(relay()).cancel)
        yield received, outgoing


def _masked(item: SessionMessage | Exception, account: Account) -> SessionMessage | Exception:
    """A server that repeats a credential must not bring it to a model, a log or the database."""
    if isinstance(item, Exception):
        return item
    sent = item.message.model_dump(by_alias=True, mode="json", exclude_unset=True)
    return (
        item if (masked := account.mask(sent)) == sent else replace(item, message=item.message.model_validate(masked))
    )
