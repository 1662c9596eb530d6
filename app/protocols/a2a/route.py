"""/a2a, for JSON-RPC and REST alike, and the agent card."""

from collections.abc import AsyncIterator, Mapping
from contextlib import asynccontextmanager, closing, suppress
from email.utils import formatdate
from functools import partial

from a2a.auth.user import UnauthenticatedUser, User
from a2a.server.request_handlers.response_helpers import agent_card_to_dict
from a2a.server.routes import DefaultServerCallContextBuilder, create_jsonrpc_routes, create_rest_routes
from google.protobuf.json_format import MessageToDict
from starlette.requests import Request
from starlette.responses import JSONResponse, Response
from starlette.routing import Route, Router
from starlette.types import ASGIApp

from app.api.common import Identified, base_url
from app.api.guard import AGENT_CARDS
from app.catalog.library import Library
from app.catalog.specs import FRONT_AGENT
from app.core.encoding import digest
from app.core.errors import Unauthorized
from app.protocols.a2a.card import agent_card
from app.protocols.a2a.handler import Handler, speaks_version_1
from app.protocols.a2a.manners import RPC_PATHS, Manners
from app.protocols.a2a.push import Courier


class _Contexts(DefaultServerCallContextBuilder):
    def build_user(self, request: Request) -> User:
        """The handler knows its owner already."""
        return UnauthenticatedUser()


async def _skills(library: Library, request: Request) -> Mapping[str, str]:
    """Where there are tenants, only a caller's credential can say which agents are theirs to know of."""
    if not library.catalog.config.tenants:
        return library.catalog.listed
    with suppress(Unauthorized):
        return library.catalog_of((await request.auth()).identity.owner).listed
    return {FRONT_AGENT: library.catalog.listed[FRONT_AGENT]}


async def _card(library: Library, request: Request) -> Response:
    card = agent_card(await _skills(library, request), base_url(request))
    # A client that names no version may be on 0.3, so it gets the fields of both.
    content = MessageToDict(card) if speaks_version_1(request.headers) else agent_card_to_dict(card)
    headers = {
        "etag": f'"{digest(content)}"',
        "last-modified": formatdate(library.read_at, usegmt=True),
        "cache-control": "private, max-age=60",
        "vary": "A2A-Version, Authorization",
    }
    if request.headers.get("if-none-match") == headers["etag"]:
        return Response(status_code=304, headers=headers)
    return JSONResponse(content, headers=headers)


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
        yield Manners(Router(routes + [route for route in rest if isinstance(route, Route)], redirect_slashes=False))
