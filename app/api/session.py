"""/api/session, by which a browser trades a token for a cookie that no script can read."""

import time
from typing import Any
from urllib.parse import urlsplit

from fastapi import APIRouter, Request, Response
from pydantic import BaseModel, Field

from app.api.common import base_url, example
from app.api.guard import SESSION
from app.core.errors import Unauthorized
from app.core.identity import Role

router = APIRouter(tags=["identity"])

WHO = example({"owner": "admin", "tenant": "default", "role": "admin"})


class SignIn(BaseModel, json_schema_extra={"examples": [{"token": "nx_..."}]}):
    token: str = Field("", max_length=20_000, description="A token, a key, or the code in a sign-in link.")


class Who(BaseModel, from_attributes=True):
    owner: str
    tenant: str
    role: Role


def _cookie(request: Request) -> dict[str, Any]:
    base = urlsplit(base_url(request))
    where = {"path": base.path or "/", "secure": request.headers.get("origin", base.scheme).startswith("https")}
    return {"key": request.app.state.door.cookie, "httponly": True, "samesite": "strict", **where}


@router.post(SESSION, responses=WHO, openapi_extra={"security": []})
async def sign_in(request: Request, response: Response, body: SignIn | None = None) -> Who:
    token = body.token.strip() if body else ""
    credential, team = await request.app.state.door.sign_in(token), request.app.state.runtime.team
    await team.rates.take(credential.identity.owner, "requests")
    session, expiry = await team.keys.derive("session", credential)
    response.set_cookie(value=session, max_age=int(expiry - time.time()), **_cookie(request))
    return Who.model_validate(credential.identity)


@router.get(SESSION, responses=WHO)
async def who_am_i(request: Request, quiet: bool = False) -> Who | None:
    """With `quiet`, a caller who isn't signed in gets null and not 401."""
    try:
        return Who.model_validate((await request.auth()).identity)
    except Unauthorized:
        if quiet:
            return None
        raise


@router.delete(SESSION, responses=example({"signed_out": True}))
async def sign_out(request: Request, response: Response) -> dict[str, bool]:
    await request.auth()
    response.delete_cookie(**_cookie(request))
    session = request.cookies.get(request.app.state.door.cookie)
    return {"signed_out": bool(session) and await request.app.state.runtime.team.keys.end(session)}
