"""A request of ours as one of MCP's, and the client's response as a decision."""

from typing import Any

from pydantic import ValidationError

from app.core.encoding import Json
from app.core.errors import Invalid, describe
from app.core.questions import Decision
from app.protocols.asking import flat_form, wording
from app.runtime.approvals import Answer
from app.runtime.requests import Request
from app.tools.mcp.exchange import RELAYED, wire

ELICIT = "elicitation/create"
APPROVAL = {"type": "object", "properties": {"approved": {"type": "boolean", "title": "Approve", "default": True}}}


def input_request(request: Request, capabilities: Json) -> Json | None:
    """None if this client can't be asked it."""
    asked = request.question
    if asked.kind == "frontend":
        able = asked.tool in RELAYED and RELAYED[asked.tool][0] in capabilities
        return {"method": asked.tool, "params": asked.arguments} if able else None
    modes = capabilities.get("elicitation")
    form = APPROVAL if asked.kind == "tool" else flat_form(request)
    if modes is None or (modes and "form" not in modes) or not form:  # naming no mode means forms
        return None
    return {"method": ELICIT, "params": {"mode": "form", "message": wording(request), "requestedSchema": form}}


def answer_to(request: Request, response: Any) -> Answer | None:
    """None if the person dismissed the question, which leaves it open."""
    asked = request.question
    if asked.kind == "frontend":
        try:
            return Answer(
                request, Decision("approve", content=wire(RELAYED[asked.tool or ""][1].model_validate(response)))
            )
        except ValidationError as error:
            raise Invalid(f"The response to {asked.tool}: {describe(error.errors())}") from None
    action, content = response.get("action"), response.get("content") or {}
    if action not in ("accept", "decline"):
        return None
    if asked.kind == "input" and action == "accept":
        return Answer(request, Decision("approve", content=content))
    return Answer(
        request, Decision("approve" if action == "accept" and content.get("approved", True) is True else "deny")
    )
