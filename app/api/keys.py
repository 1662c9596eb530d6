"""/api/keys"""

from fastapi import APIRouter
from pydantic import BaseModel, Field

from app.api.common import Admin, Cursor, Limit, Page, example, page, page_example
from app.core.errors import Invalid
from app.core.identity import DEFAULT_TENANT, Identity, Role, owner_in

router = APIRouter(prefix="/api/keys", tags=["identity"])

KEY = {"id": "665f1c0a3b2e1d4c9a7f03b58e6d2a41", "owner": "support", "role": "user", "expires_at": None}


class NewKey(BaseModel, extra="forbid", json_schema_extra={"examples": [{"name": "support", "role": "user"}]}):
    name: str = Field(pattern=r"^[\w][\w.@+:|%~-]*$", max_length=200, description="The owner's.")
    role: Role = "user"
    tenant: str | None = Field(None, max_length=48, description="The caller's own, if left out.")
    seconds: float | None = Field(None, gt=0, le=1e10, description="Until it expires.")


class KeyView(BaseModel, from_attributes=True):
    id: str
    owner: str
    role: Role
    created_at: float
    expires_at: float | None
    revoked_at: float | None = None


class Created(KeyView):
    key: str


@router.post("", responses=example(KEY | {"key": "nx_..."}))
async def create_key(caller: Admin, body: NewKey) -> Created:
    """The key is shown only in this answer."""
    tenant = body.tenant or caller.identity.tenant
    identity = Identity(owner_in(tenant, body.name), body.role)
    if not (caller.runtime.library.has_tenant(tenant) and caller.identity.administers(identity.owner)):
        raise Invalid(f"tenant: you administer no tenant '{tenant}'. Tenants are listed in narthex.yaml.")
    if body.role == "monitor" and tenant != DEFAULT_TENANT:
        raise Invalid("role: the metrics are the whole gateway's, so a monitor belongs to the default tenant.")
    return Created.model_validate(await caller.runtime.team.keys.create(caller.identity, identity, body.seconds))


@router.get("", responses=page_example(KEY))
async def list_keys(caller: Admin, cursor: Cursor = None, limit: Limit = 100) -> Page[KeyView]:
    rows = await caller.runtime.team.keys.listed(caller.identity, cursor or "", limit + 1)
    return page(rows, limit, KeyView.model_validate, lambda row: row.id)


@router.delete("/{id}", responses=example({"revoked": KEY["id"]}))
async def revoke_key(caller: Admin, id: str) -> dict[str, str]:
    """Its sessions, streams and sockets end with it."""
    await caller.runtime.team.keys.revoke(caller.identity, id)
    return {"revoked": id}
