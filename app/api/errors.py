"""Every error leaves as JSON with a stable `code` and a `detail`."""

from http import HTTPStatus

from fastapi import Request, Response
from fastapi.exceptions import RequestValidationError
from starlette._utils import get_route_path
from starlette.exceptions import HTTPException
from starlette.types import Scope

from app.core.encoding import Json, dumps
from app.core.errors import Invalid, NarthexError, Overloaded, describe

HEADERS = {401: {"WWW-Authenticate": "Bearer"}}


class Refusal(HTTPException):
    """Carries an error through FastAPI's reading of the body, which turns any other exception into a 400."""

    def __init__(self, error: NarthexError) -> None:
        super().__init__(error.status)
        self.error = error


def respond(error: Exception, scope: Scope) -> Response:
    match error:
        case Refusal():
            return respond(error.error, scope)
        case RequestValidationError(body=bytes()):
            return respond(Invalid("Content-Type: send the body as application/json."), scope)
        case RequestValidationError():
            return respond(Invalid(describe(error.errors())), scope)
        case NarthexError():
            status, code, detail, headers = error.status, error.code, str(error), HEADERS.get(error.status)
            headers = {"Retry-After": str(error.retry_after)} if isinstance(error, Overloaded) else headers
        case HTTPException():
            status, headers = error.status_code, dict(error.headers or {})
            code, detail = HTTPStatus(status).name.lower(), f"{error.detail}. /docs describes the routes."
        case _:
            return respond(NarthexError("Something went wrong in the gateway. Its log has the cause."), scope)
    body: Json = {"code": code, "detail": detail}
    if get_route_path(scope).startswith("/v1/"):
        status, body["error"] = 400 if status == Invalid.status else status, openai_error(status, code, detail)
    return Response(dumps(body), status, headers, "application/json")


def openai_error(status: int, code: str, detail: str) -> Json:
    kind = "invalid_request_error" if status < 500 else "server_error"
    return {"message": detail, "type": kind, "param": None, "code": code}


async def handle(request: Request, error: Exception) -> Response:
    return respond(error, request.scope)


HANDLED = (NarthexError, RequestValidationError, HTTPException, Exception)
