"""Mends how the SDK treats a request before the handler sees it."""

import logging
from contextvars import ContextVar
from dataclasses import dataclass

from a2a.server.request_handlers.response_helpers import build_error_response
from a2a.utils.constants import A2A_JSON_MEDIA_TYPE
from a2a.utils.error_handlers import build_rest_error_payload
from a2a.utils.errors import A2AError, ContentTypeNotSupportedError, InvalidParamsError
from starlette._utils import get_route_path
from starlette.datastructures import Headers, MutableHeaders
from starlette.responses import JSONResponse, Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from app.core.encoding import dumps
from app.core.errors import innermost

RPC_PATHS = ("/a2a", "/a2a/")
PARSERS = ("a2a.server.routes.jsonrpc_dispatcher", "a2a.compat.v0_3.jsonrpc_adapter", "a2a.utils.error_handlers")


@dataclass
class Reading:
    understood: bool = False
    """The request reached the handler. Until then any failure is the client's, though the SDK calls it ours."""
    refused: bool = False
    """The handler gave the client one of our errors."""


reading: ContextVar[Reading] = ContextVar("reading")


def _is_our_fault(record: logging.LogRecord) -> bool:
    request = reading.get(Reading(True))
    return record.levelno >= logging.ERROR and request.understood and not request.refused


class Manners:
    def __init__(self, app: ASGIApp) -> None:
        self._app = app
        for name in PARSERS:
            logging.getLogger(name).addFilter(_is_our_fault)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        headers = Headers(scope=scope)
        if scope["method"] == "POST" and "json" not in headers.get("content-type", "json"):
            error = ContentTypeNotSupportedError("Content-Type: send the body as application/json.")
            return await _refusal(scope, error, 415)(scope, receive, send)
        knows_our_type = A2A_JSON_MEDIA_TYPE in headers.get("accept", "") + headers.get("content-type", "")
        reading.set(request := Reading())
        replaced = False

        async def mending(message: Message) -> None:
            nonlocal replaced
            if message["type"] == "http.response.start":
                if replaced := message["status"] == 500 and not request.understood:
                    error = InvalidParamsError("The request does not have the form that its A2A version gives it.")
                    await _refusal(scope, error, 400)(scope, receive, send)
                answer = MutableHeaders(scope=message)
                if answer.get("content-type") == A2A_JSON_MEDIA_TYPE and not knows_our_type:
                    answer["content-type"] = "application/json"
            elif not request.understood:
                message["body"] = message.get("body", b"").replace(b'"code":-32603', b'"code":-32602')
            if not replaced:
                await send(message)

        try:
            return await self._app(scope, receive, mending)
        except (A2AError, ExceptionGroup) as failure:  # the stream of 0.3 over REST has no handler of its own
            if not isinstance(refusal := innermost(failure), A2AError):
                raise
            frame = f"event: error\ndata: {dumps(build_rest_error_payload(refusal))}\n\n"
            return await send({"type": "http.response.body", "body": frame.encode()})


def _refusal(scope: Scope, error: A2AError, status: int) -> Response:
    if get_route_path(scope) in RPC_PATHS:
        return JSONResponse(build_error_response(None, error))
    return JSONResponse({"error": build_rest_error_payload(error)["error"] | {"code": status}}, status)
