"""/api/credentials, and the page that an OAuth sign-in comes back to."""

import asyncio
from contextlib import suppress
from html import escape
from typing import TYPE_CHECKING, Annotated, Literal, cast
from urllib.parse import urlencode

from fastapi import APIRouter, Form, Request
from fastapi.responses import HTMLResponse
from pydantic import BaseModel, Field
from pydantic_ai import ToolFailed

from app.api.common import Caller, Identified, Limit, Offset, Page, Person, base_url, example, next_offset, page_example
from app.api.guard import OAUTH_CALLBACK
from app.core.errors import Forbidden, Invalid, NarthexError, NotFound
from app.core.redaction import SHORTEST
from app.team.vault import GATEWAY, Slot
from app.tools.mcp.account import Account, NoCredential, account_at
from app.tools.mcp.pool import PATIENCE_SECONDS
from app.tools.mcp.server import Server
from app.tools.rules import Beyond, rule_for
from app.tools.tool import NotSent, Target

if TYPE_CHECKING:
    from app.tools.mcp.oauth import OAuthAccount

router = APIRouter(tags=["identity"])

ONE = "/api/credentials/{server:path}"
CREDENTIAL = {"server": "tickets", "kind": "secret", "shared": False, "state": "stored", "updated_at": 1767225600.0}
OPEN: dict[str, object] = {"security": []}
PAGE = (
    '<!doctype html><html lang="en"><meta name="viewport" content="width=device-width"><title>Narthex</title>{}</html>'
)
FORM = """<h1>Finish signing in</h1><p>Go on only if you began this sign-in yourself.</p><form method="post">
<p><label>Your Narthex key, unless this browser is signed in to the console
<input name="token" type="password" autocomplete="off"></label></p><button>Finish</button></form>"""
PAGE_HEADERS = {
    "content-security-policy": "default-src 'none'; form-action 'self'; frame-ancestors 'none'",
    "referrer-policy": "same-origin",
    "cache-control": "no-store",
}


class NewSecret(
    BaseModel, extra="forbid", str_strip_whitespace=True, json_schema_extra={"examples": [{"secret": "tk_0123456789"}]}
):
    # Anything but printable ASCII could end a header and begin another.
    secret: str = Field(min_length=SHORTEST, max_length=8192, pattern=r"^[ -~]+$")


class CredentialView(BaseModel):
    server: str
    kind: Literal["secret", "oauth"]
    shared: bool
    state: Literal["missing", "stored", "unusable"]
    updated_at: float | None
    detail: str | None = Field(None, description="What is amiss, and what to do.")


def _servers(caller: Identified) -> dict[str, Server]:
    """Those that take a credential, and that the caller's tenant has tools of, or would have once they are listed."""
    toolbox = caller.catalog.services.toolbox
    pool, rules = toolbox.pool, toolbox.equipment.rules
    return {
        name: server
        for name, server in pool.servers.items()
        if server.entry.config and server.entry.config.takes_credential
        if pool.prefixes[name] in toolbox.sources
        or not isinstance(rule_for(pool.reader(name, "*", Target("tools/call", "*")), rules), Beyond)
    }


async def _account(caller: Identified, name: str, *, oauth: bool | None = None) -> tuple[Server, Account]:
    """One that the caller may change."""
    if not (server := _servers(caller).get(name)):
        raise NotFound("No such server takes a credential. GET /api/credentials lists those that do.")
    account = await account_at(server.entry, caller.owner, caller.runtime.team.vault)
    if account.holder == GATEWAY and not caller.identity.operates:
        raise Forbidden("This server has one sign-in for everybody, which needs an admin of the default tenant.")
    if oauth not in (None, bool(account.config.oauth)):
        raise Invalid(f"This server takes another kind of credential. {account.remedy}")
    return server, account


async def _view(account: Account) -> CredentialView:
    held, lack = await account.held(), None
    try:
        await account.usable()
    except NoCredential as error:
        lack = str(error)
    return CredentialView(
        server=account.name,
        kind="oauth" if account.config.oauth else "secret",
        shared=account.holder == GATEWAY,
        state="missing" if not held else "unusable" if lack else "stored",
        updated_at=held.updated_at if held else None,
        detail=lack,
    )


async def _try_out(server: Server, owner: str) -> str | None:
    """Connect with a new credential, and say what is amiss if that shows soon."""
    server.renew(owner)
    with suppress(TimeoutError, ToolFailed, NotSent):
        async with asyncio.timeout(PATIENCE_SECONDS), server.serving(owner) as own:
            return own.error or server.error
    return None


@router.get("/api/credentials", responses=page_example(CREDENTIAL))
async def list_credentials(caller: Caller, cursor: Offset = 0, limit: Limit = 100) -> Page[CredentialView]:
    """The servers that take a credential, and whether the caller's is stored. No route shows one."""
    servers, vault = list(_servers(caller).values()), caller.runtime.team.vault
    views = [await _view(await account_at(one.entry, caller.owner, vault)) for one in servers[cursor : cursor + limit]]
    return Page(items=views, next=next_offset(cursor, limit, len(servers)))


@router.put(ONE, responses=example(CREDENTIAL))
async def store_credential(caller: Person, server: str, body: NewSecret) -> CredentialView:
    """Store the caller's own secret, and try it. It is kept even if `detail` says that it didn't work."""
    pooled, account = await _account(caller, server, oauth=False)
    await caller.runtime.team.vault.put(account.slot, body.secret, caller.owner)
    detail = await _try_out(pooled, caller.owner)
    return (await _view(account)).model_copy(update={"detail": detail})


@router.delete(ONE, responses=example({"deleted": "tickets"}))
async def delete_credential(caller: Person, server: str) -> dict[str, str]:
    """Delete a secret or a sign-in, even for a server that has since been removed."""
    vault = caller.runtime.team.vault
    if server in _servers(caller) or not await vault.remove(Slot(caller.owner, server), caller.owner):
        pooled, account = await _account(caller, server)
        await account.remove(caller.owner)
        pooled.renew(caller.owner)
    return {"deleted": server}


@router.post(f"{ONE}/sign-in", responses=example({"url": "https://tickets.example/authorize?state=..."}))
async def begin_sign_in(caller: Person, request: Request, server: str) -> dict[str, str]:
    """Gives the URL to open in a browser. It lasts 30 minutes, or until the next is asked for."""
    account = cast("OAuthAccount", (await _account(caller, server, oauth=True))[1])
    # By naming the server, it keeps one issuer from being given the code of another (RFC 9700, section 4.4.2.2).
    redirect_uri = f"{base_url(request)}{OAUTH_CALLBACK}?{urlencode({'server': server})}"
    return {"url": await account.begin(caller.owner, redirect_uri)}


@router.get(OAUTH_CALLBACK, response_class=HTMLResponse, responses=example("<form>", "text/html"), openapi_extra=OPEN)
async def show_callback() -> HTMLResponse:
    """A page that asks who is there. Whoever consented may have been sent the link by the one who began."""
    return HTMLResponse(PAGE.format(FORM), headers=PAGE_HEADERS)


@router.post(
    OAUTH_CALLBACK, response_class=HTMLResponse, responses=example("<p>Signed in.", "text/html"), openapi_extra=OPEN
)
async def finish_sign_in(
    request: Request, server: str = "", token: Annotated[str, Form(max_length=20_000)] = ""
) -> HTMLResponse:
    """With the query that the issuer sent. The bearer token, cookie or `token` must be of the owner who began."""
    try:
        status, said = 200, await _finish(request, server, token.strip())
    except NarthexError as error:
        if "text/html" not in request.headers.get("accept", ""):
            raise
        status, said = error.status, str(error)
    body = FORM + "<p>That needs a valid key.</p>" if status == 401 else f"<p>{escape(said)}</p>"
    return HTMLResponse(PAGE.format(body), status, PAGE_HEADERS)


async def _finish(request: Request, name: str, token: str) -> str:
    state = request.app.state
    caller = Identified(state.runtime, (await (state.door.check_token(token) if token else request.auth())).identity)
    if caller.identity.role in ("agent", "monitor"):
        raise Forbidden(f"This needs a person's key, and the caller's role is {caller.identity.role}.")
    await caller.runtime.team.rates.take(caller.owner, "requests")
    server, account = await _account(caller, name, oauth=True)
    await cast("OAuthAccount", account).finish(caller.owner, f"{base_url(request)}{OAUTH_CALLBACK}?{request.url.query}")
    return f"Signed in to {name}. {await _try_out(server, caller.owner) or 'You can close this page.'}"
