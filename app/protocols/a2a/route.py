"""/a2a, for JSON-RPC and REST alike, and the agent card."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, closing
from email.utils import formatdate
from functools import partial

from a2a.auth.user import UnauthenticatedUser, User
from a2a.server.request_handlers.response_helpers import agent_card_to_dict, build_error_response
from a2a.server.routes import DefaultServerCallContextBuilder, create_jsonrpc_routes, create_rest_routes
from a2a.utils.constants import A2A_JSON_MEDIA_TYPE
from a2a.utils.error_handlers import build_rest_error_payload
from a2a.utils.errors import ContentTypeNotSupportedError
from google.protobuf.json_format import MessageToDict
from starlette._utils import get_route_path
from starlette.datastructures import Headers, MutableHeaders
from starlette.requests import Request
from starlette.responses import JSONResponse, Response
from starlette.routing import Route, Router
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from app.api.common import Identified, base_url
from app.api.guard import AGENT_CARDS
from app.catalog.library import Library
from app.core.encoding import digest
from app.protocols.a2a.card import agent_card
from app.protocols.a2a.handler import Handler, speaks_version_1
from app.protocols.a2a.push import Courier

RPC_PATHS = ("/a2a", "/a2a/")


class _Contexts(DefaultServerCallContextBuilder):
    def build_user(self, request: Request) -> User:
        """The handler knows its owner already."""
        return UnauthenticatedUser()


async def _card(library: Library, request: Request) -> Response:
    card = agent_card(library.catalog.agents, base_url(request))
    # A client that names no version may be on 0.3, so it gets the fields of both.
    content = MessageToDict(card) if speaks_version_1(request.headers) else agent_card_to_dict(card)
    headers = {
        "etag": f'"{digest(content)}"',
        "last-modified": formatdate(library.read_at, usegmt=True),
        "cache-control": "private, max-age=60",
        "vary": "A2A-Version",
    }
    if request.headers.get("if-none-match") == headers["etag"]:
        return Response(status_code=304, headers=headers)
    return JSONResponse(content, headers=headers)


class MediaTypes:
    """The SDK reads any body as JSON, and answers in A2A's own media type even to a client that doesn't know it."""

    def __init__(self, app: ASGIApp) -> None:
        self._app = app

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        headers = Headers(scope=scope)
        if scope["method"] == "POST" and "json" not in headers.get("content-type", "json"):
            return await _wrong_type(scope)(scope, receive, send)
        knows_it = A2A_JSON_MEDIA_TYPE in headers.get("accept", "") + headers.get("content-type", "")

        async def as_plain_json(message: Message) -> None:
            if message["type"] == "http.response.start":
                answer = MutableHeaders(scope=message)
                if answer.get("content-type") == A2A_JSON_MEDIA_TYPE:
                    answer["content-type"] = "application/json"
            await send(message)

        return await self._app(scope, receive, send if knows_it else as_plain_json)


def _wrong_type(scope: Scope) -> Response:
    error = ContentTypeNotSupportedError("Content-Type: send the body as application/json.")
    if get_route_path(scope) in RPC_PATHS:
        return JSONResponse(build_error_response(None, error))
    return JSONResponse({"error": build_rest_error_payload(error)["error"] | {"code": 415}}, 415)


@asynccontextmanager
async def serve(caller: Identified) -> AsyncIterator[ASGIApp]:
    with closing(Courier(caller)) as courier:
        await courier.resume()
        handler, contexts = Handler(caller, courier), _Contexts()
        grace = caller.runtime.settings.drain_seconds + 5
        routes = [route for path in RPC_PATHS for route in create_jsonrpc_routes(handler, path, contexts, True, grace)]
        routes += [Route(path, partial(_card, caller.runtime.library)) for path in AGENT_CARDS]
        # The SDK adds a mount for tenants, which would take every path.
        rest = create_rest_routes(handler, contexts, True, "/a2a", grace)
        yield MediaTypes(Router(routes + [route for route in rest if isinstance(route, Route)], redirect_slashes=False))
