"""/api/approvals, /api/approve and /api/grants"""

from typing import Any, Literal

from fastapi import APIRouter
from pydantic import BaseModel, Field

from app.api.common import Caller, Cursor, Limit, Page, Person, example, page, page_example
from app.core import questions
from app.core.encoding import Json
from app.core.errors import NotFound
from app.core.identity import Identity
from app.core.questions import Decision, Kind, Remember
from app.runtime.approvals import Answer
from app.runtime.requests import Request

router = APIRouter(prefix="/api", tags=["approvals"])

REQUEST_ID = "665f1c0a3c9b07e2d1a64f8c35b7e910"
REQUEST = {
    "request_id": REQUEST_ID,
    "run_id": "665f1c0a3b2e1d4c9a7f03b58e6d2a41",
    "chat_id": "trip",
    "kind": "tool",
    "tool": "example_save_note",
    "arguments": {"text": "Buy milk"},
    "message": "Run example_save_note?",
}
GRANT = {"id": "665f1c0a3d10c2b7e85a4d6f91c3a702", "tool": "example_save_note", "chat_id": "trip", "expires_at": None}


class RequestView(BaseModel):
    request_id: str
    run_id: str
    chat_id: str
    owner: str
    step: str
    kind: Kind
    tool: str | None
    arguments: Json
    tool_call_id: str | None
    message: str
    form: Json | None = Field(alias="schema")
    created_at: float
    expires_at: float | None
    can_decide: bool = Field(description="False if the caller may only deny it.")
    can_edit: bool
    can_remember: bool
    decision: questions.Verdict | None
    decided_by: str | None
    edited: Json | None = Field(description="The arguments that it was approved with, if they are not the model's.")


class Verdict(BaseModel):
    request_id: str = Field(max_length=256, examples=[REQUEST_ID])
    decision: Literal["approve", "deny"]
    arguments: Json | None = Field(None, description="Run the tool with these in place of the model's.")
    feedback: str | None = Field(None, max_length=10_000, description="Told to the model with a denial.")
    content: Any = Field(None, description="The answer to a request of kind `input`.")
    remember: Remember | None = None

    model_config = {
        "extra": "forbid",
        "json_schema_extra": {"examples": [{"request_id": REQUEST_ID, "decision": "approve"}]},
    }


class Grant(BaseModel, from_attributes=True):
    id: str
    tool: str
    chat_id: str | None = Field(description="Null if it covers all of the owner's chats.")
    created_at: float
    expires_at: float | None


def view_of(request: Request, identity: Identity) -> RequestView:
    derived = {
        "step": request.step,
        "can_decide": not request.bars(identity),
        "can_remember": bool(request.question.fingerprint)
        and identity.owner == request.owner
        and not request.bars(identity),
        "can_edit": identity.owner == request.owner and not request.bars(identity),
        "decision": request.decision and request.decision.verdict,
        "decided_by": request.decision and request.decision.by,
        "edited": request.decision and request.decision.arguments,
    }
    return RequestView.model_validate(vars(request) | vars(request.announcement) | derived)


@router.get("/approvals", responses=page_example(REQUEST))
async def list_requests(caller: Caller, cursor: Cursor = None, limit: Limit = 100) -> Page[RequestView]:
    """The open requests, oldest first: the caller's own, or for an approver or an admin, their tenant's."""
    requests = await caller.runtime.approvals.open(caller.identity, cursor or "", limit + 1)
    return page(requests, limit, lambda request: view_of(request, caller.identity), lambda request: request.id)


@router.get("/approvals/{request_id}", responses=example(REQUEST | {"decision": "approve"}))
async def get_request(caller: Caller, request_id: str) -> RequestView:
    """One request, open or not."""
    return view_of(await caller.runtime.approvals.show(caller.identity, request_id), caller.identity)


@router.post(
    "/approve", responses=example({"request_id": REQUEST_ID, "run_id": REQUEST["run_id"], "decision": "approve"})
)
async def decide(caller: Caller, body: Verdict) -> dict[str, str]:
    """Decide a request: 200 once, then 409."""
    approvals = caller.runtime.approvals
    request = await approvals.show(caller.identity, body.request_id)
    if request.question.kind == "frontend":
        raise NotFound("This is a call to a frontend tool, which only its client can answer.")
    decision = Decision(body.decision, body.arguments, body.feedback, body.content)
    await approvals.decide(caller.identity, Answer(request, decision, body.remember))
    return {"request_id": request.id, "run_id": request.run_id, "decision": body.decision}


@router.get("/grants", responses=page_example(GRANT))
async def list_grants(caller: Caller, cursor: Cursor = None, limit: Limit = 100) -> Page[Grant]:
    """The approvals that are remembered."""
    rows = await caller.runtime.approvals.grants(caller.owner, cursor or "", limit + 1)
    return page(rows, limit, Grant.model_validate, lambda row: row.id)


@router.delete("/grants/{grant_id}", responses=example({"deleted": GRANT["id"]}))
async def revoke_grant(caller: Person, grant_id: str) -> dict[str, str]:
    await caller.runtime.approvals.revoke(caller.owner, grant_id)
    return {"deleted": grant_id}
