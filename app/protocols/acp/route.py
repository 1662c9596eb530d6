"""/acp, over WebSocket and over streamable HTTP."""

import asyncio
from collections import Counter
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from contextvars import ContextVar
from typing import Any

from acp import RequestError
from acp.http.asgi import create_asgi_app
from acp.http.protocol import CONNECTION_ID_HEADER
from starlette.datastructures import Headers, MutableHeaders
from starlette.requests import HTTPConnection
from starlette.responses import JSONResponse
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from app.api.common import Identified, base_url
from app.protocols.acp.agent import Agent

IDLE_SECONDS = 60

_opening: ContextVar[tuple[str, list[Agent]]] = ContextVar("opening")
"""The SDK's agent factory sees no request, so this gives it the gateway's URL and takes the agent that it makes."""


@asynccontextmanager
async def serve(caller: Identified) -> AsyncIterator[ASGIApp]:
    def new_agent(editor: Any) -> Any:
        url, made = _opening.get()
        made.append(Agent(caller, url, editor))
        return made[-1]

    app = create_asgi_app(new_agent, use_unstable_protocol=True)  # for elicitation
    async with app.router.lifespan_context(app):
        connections = Connections(app.router)
        reaping = asyncio.create_task(connections.reap_forever())
        try:
            yield connections
        finally:
            reaping.cancel()


class Connections:
    """The SDK keeps an HTTP connection until its editor deletes it, which one that has crashed never does."""

    def __init__(self, app: ASGIApp) -> None:
        self._app = app
        self._agents: dict[str, Agent] = {}
        self._requests: Counter[str] = Counter()
        self._seen: set[str] = set()

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        id, made = Headers(scope=scope).get(CONNECTION_ID_HEADER, ""), list[Agent]()
        _opening.set((base_url(HTTPConnection(scope)), made))

        async def noting(message: Message) -> None:
            if message["type"] == "http.response.start":
                headers = MutableHeaders(scope=message)
                headers["x-accel-buffering"] = "no"
                if made and CONNECTION_ID_HEADER in headers:
                    self._agents[headers[CONNECTION_ID_HEADER]] = made.pop()
                    self._seen.add(headers[CONNECTION_ID_HEADER])
            await send(message)

        async def unbatched() -> Message:
            """On a socket the SDK passes over a batch in silence, but it does refuse a null."""
            message = await receive()
            return {**message, "text": "null"} if (message.get("text") or "").lstrip().startswith("[") else message

        self._requests[id] += 1
        try:
            await self._app({**scope, "path": scope["path"].rstrip("/")}, unbatched, noting)
        except (TypeError, RecursionError):  # from the SDK's reading of a message
            if scope["type"] != "http":
                raise
            refusal = {"jsonrpc": "2.0", "id": None, "error": RequestError.invalid_request().to_error_obj()}
            await JSONResponse(refusal, 400)(scope, receive, send)
        finally:
            self._requests[id] -= 1
            self._seen.add(id)
            if scope.get("method") == "DELETE" and id in self._agents:
                made.append(self._agents.pop(id))
            for agent in made:
                agent.hang_up()

    async def reap_forever(self) -> None:
        while True:
            await asyncio.sleep(IDLE_SECONDS)
            self._requests = +self._requests
            idle, self._seen = self._agents.keys() - self._requests.keys() - self._seen, set()
            for id in idle:
                self._agents.pop(id).hang_up()
                headers = [(CONNECTION_ID_HEADER.lower().encode(), id.encode())]
                await self._app({"type": "http", "method": "DELETE", "path": "/acp", "headers": headers}, _idle, _idle)


async def _idle(*_: object) -> Any:
    """The other end of a request that we make up."""
