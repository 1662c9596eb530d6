"""Checks each request's Host, Origin, token and size before any route sees it."""

import hmac
from collections.abc import Iterable

from starlette._utils import get_route_path
from starlette.datastructures import Headers
from starlette.types import ASGIApp, Message, Receive, Scope, Send
from starlette.websockets import WebSocketClose

from app.api.errors import Refusal, respond
from app.core.errors import Forbidden, NarthexError, TooLarge, Unauthorized
from app.core.settings import Settings

ADMIN = "admin"
LOOPBACK = ("localhost", "127.0.0.1", "[::1]")
AGENT_CARDS = ("/.well-known/agent-card.json", "/a2a/.well-known/agent-card.json")
OPEN_PATHS = ("/", "/health", "/docs", "/openapi.json", "/decide", *AGENT_CARDS)
DOCS_ASSETS, CONSOLE_ASSETS = OPEN_FOLDERS = ("/docs/assets/", "/console/")


def hostname(host: str) -> str:
    return (host if host.endswith("]") else host.rsplit(":", 1)[0]).lower()


def origins(urls: Iterable[str]) -> list[str]:
    """As a browser sends them, though people write them with a path or a slash."""
    return ["/".join(url.lower().split("/")[:3]) for url in urls]


class Guard:
    def __init__(self, app: ASGIApp, settings: Settings, token: str) -> None:
        self._app, self._token, self._largest = app, token.encode(), settings.max_request_bytes
        public = settings.public_url
        self._hosts = {*LOOPBACK, *map(hostname, settings.allowed_hosts), *([public.host] if public else [])}
        self._origins = set(origins([*settings.cors_origins, *([str(public)] if public else [])]))

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] == "lifespan":
            return await self._app(scope, receive, send)
        try:
            self._check(scope, Headers(scope=scope))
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

    def _check(self, scope: Scope, headers: Headers) -> None:
        host, origin = headers.get("host", ""), headers.get("origin")
        if hostname(host) not in self._hosts and "*" not in self._hosts:
            raise Forbidden(f"The host '{hostname(host)}' is not allowed. Add it to NARTHEX_ALLOWED_HOSTS.")
        if origin and origin.partition("://")[2] != host and not self._origins & {origin, "*"}:
            raise Forbidden(f"The origin '{origin}' is not allowed. Add it to NARTHEX_CORS_ORIGINS.")
        if int(headers.get("content-length", 0)) > self._largest:
            raise self._too_large()
        if (path := get_route_path(scope)) in OPEN_PATHS or path.startswith(OPEN_FOLDERS):
            return
        scheme, _, token = headers.get("authorization", "").partition(" ")
        if scheme.lower() != "bearer" or not hmac.compare_digest(token.strip().encode("latin-1"), self._token):
            raise Unauthorized(
                "Send 'Authorization: Bearer <token>'. It is NARTHEX_TOKEN, or in the data folder's `token`."
            )
        scope["user"] = ADMIN

    def _too_large(self) -> TooLarge:
        return TooLarge(f"The request is over {self._largest} bytes. Send less, or raise NARTHEX_MAX_REQUEST_BYTES.")
