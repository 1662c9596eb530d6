"""Every error leaves as JSON with a stable `code` and a `detail`."""

from http import HTTPStatus

from fastapi import Request, Response
from fastapi.exceptions import RequestValidationError
from starlette.exceptions import HTTPException

from app.core.encoding import dumps
from app.core.errors import Invalid, NarthexError, describe

HEADERS = {401: {"WWW-Authenticate": "Bearer"}, 429: {"Retry-After": "1"}}


class Refusal(HTTPException):
    """Carries an error through FastAPI's reading of the body, which turns any other exception into a 400."""

    def __init__(self, error: NarthexError) -> None:
        super().__init__(error.status)
        self.error = error


def respond(error: Exception) -> Response:
    match error:
        case Refusal():
            return respond(error.error)
        case RequestValidationError(body=bytes()):
            return respond(Invalid("Content-Type: send the body as application/json."))
        case RequestValidationError():
            return respond(Invalid(describe(error.errors())))
        case NarthexError():
            status, code, detail, headers = error.status, error.code, str(error), HEADERS.get(error.status)
        case HTTPException():
            status, headers = error.status_code, dict(error.headers or {})
            code, detail = HTTPStatus(status).name.lower(), f"{error.detail}. /docs describes the routes."
        case _:
            return respond(NarthexError("Something went wrong in the gateway. Its log has the cause."))
    return Response(dumps({"code": code, "detail": detail}), status, headers, "application/json")


async def handle(_request: Request, error: Exception) -> Response:
    return respond(error)


HANDLED = (NarthexError, RequestValidationError, HTTPException, Exception)
