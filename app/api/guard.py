"""Checks each request's Host, Origin, credential, rate and size before any route sees it."""

import time
from collections.abc import Awaitable, Callable, Iterable
from functools import partial

from starlette._utils import get_route_path
from starlette.datastructures import Headers
from starlette.types import ASGIApp, Message, Receive, Scope, Send
from starlette.websockets import WebSocketClose

from app.api.errors import Refusal, respond
from app.core.errors import Forbidden, NarthexError, TooLarge, Unauthorized
from app.core.settings import Settings

LOOPBACK = ("localhost", "127.0.0.1", "[::1]")
AGENT_CARDS = ("/.well-known/agent-card.json", "/a2a/.well-known/agent-card.json")
SESSION, METRICS, OAUTH_CALLBACK = "/api/session", "/metrics", "/oauth/callback"
OPEN_PATHS = ("/", "/health", "/ready", "/docs", "/openapi.json", "/decide", SESSION, OAUTH_CALLBACK, *AGENT_CARDS)
DOCS_ASSETS, CONSOLE_ASSETS = OPEN_FOLDERS = ("/docs/assets/", "/console/")
MARKDOWN = "/api/markdown"
RECHECK_SECONDS = 1


def hostname(host: str) -> str:
    return (host if host.endswith("]") else host.rsplit(":", 1)[0]).lower()


def origins(urls: Iterable[str]) -> list[str]:
    """As a browser sends them, though people write them with a path or a slash."""
    return ["/".join(url.lower().split("/")[:3]) for url in urls]


class Guard:
    def __init__(self, app: ASGIApp, settings: Settings) -> None:
        self._app, self._largest = app, settings.max_request_bytes
        public = settings.public_url
        self._hosts = {*LOOPBACK, *map(hostname, settings.allowed_hosts), *([public.host] if public else [])}
        self._public, self._others = origins([str(public)] if public else []), set(origins(settings.cors_origins))

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] == "lifespan":
            return await self._app(scope, receive, send)
        headers, path, state = Headers(scope=scope), get_route_path(scope), scope["app"].state
        try:
            identify = scope["auth"] = partial(state.door.check, headers, own_page=self._check(headers))
            if path not in OPEN_PATHS and not path.startswith(OPEN_FOLDERS):
                identity = scope["user"] = (credential := await identify()).identity
                if identity.role == "monitor" and path != METRICS:
                    raise Forbidden(f"A monitor's key is only for {METRICS}.")
                if path != MARKDOWN:  # which a page calls many times a second while an answer streams
                    await state.runtime.team.rates.take(identity.owner, "requests")
                if credential is not state.door.admin:  # whose token can't change while the process lives
                    lease = Lease(identify, scope, receive, send)
                    receive, send = lease.receive, lease.send
        except NarthexError as error:
            return await (respond(error, scope) if scope["type"] == "http" else WebSocketClose())(scope, receive, send)
        received = 0

        async def counted() -> Message:
            nonlocal received
            message = await receive()
            received += len(message.get("body", b""))
            if received > self._largest:
                raise Refusal(self._too_large())
            return message

        return await self._app(scope, counted, send)

    def _check(self, headers: Headers) -> bool:
        """Says whether a cookie counts: no other page may use it, even one that may call with a token."""
        host, origin = headers.get("host", ""), headers.get("origin")
        if hostname(host) not in self._hosts and "*" not in self._hosts:
            raise Forbidden(f"The host '{hostname(host)}' is not allowed. Add it to NARTHEX_ALLOWED_HOSTS.")
        foreign = origin and origin.partition("://")[2] != host and origin not in self._public
        if foreign and not self._others & {origin, "*"}:
            raise Forbidden(f"The origin '{origin}' is not allowed. Add it to NARTHEX_CORS_ORIGINS.")
        if int(headers.get("content-length", 0)) > self._largest:
            raise self._too_large()
        return not foreign and headers.get("sec-fetch-site", "none") in ("same-origin", "none")

    def _too_large(self) -> TooLarge:
        return TooLarge(f"The request is over {self._largest} bytes. Send less, or raise NARTHEX_MAX_REQUEST_BYTES.")


class Lease:
    """Ends a stream or a socket whose credential has expired or been revoked since it opened."""

    def __init__(self, identify: Callable[[], Awaitable[object]], scope: Scope, receive: Receive, send: Send) -> None:
        self._identify, self._socket, self._receive, self._send = identify, scope["type"] != "http", receive, send
        self._checked, self._ended, self._streaming = time.monotonic(), False, False

    async def _holds(self) -> bool:
        if not self._ended and (self._socket or time.monotonic() - self._checked > RECHECK_SECONDS):
            self._checked = time.monotonic()
            try:
                await self._identify()
            except Unauthorized:
                ended, self._ended = self._ended, True
                close = {"type": "websocket.close", "code": 1008} if self._socket else {"type": "http.response.body"}
                if not ended:
                    await self._send(close)
            except NarthexError:  # there is no telling for now, which is no reason to cut anyone off
                pass
        return not self._ended

    async def receive(self) -> Message:
        message = await self._receive()
        if message["type"] == "websocket.receive" and not await self._holds():
            return {"type": "websocket.disconnect", "code": 1008}
        if message["type"] == "http.request" and not message.get("more_body"):  # an upload can take any time
            try:
                await self._identify()
            except Unauthorized as error:
                raise Refusal(error) from None
        return message

    async def send(self, message: Message) -> None:
        if message["type"] == "http.response.start":  # a download that was cut short would look whole
            self._streaming = (
                Headers(raw=list(message["headers"])).get("content-type", "").startswith("text/event-stream")
            )
        elif (self._streaming or message["type"] == "websocket.send") and not await self._holds():
            return
        if not self._ended:
            await self._send(message)
