"""What a run asks of a person or a client, and how they answer."""

from dataclasses import dataclass, field
from typing import Any, Literal

from pydantic import BaseModel, Field

from app.core.encoding import Json

# A tool call to approve, a form to fill in, or a call that the client runs itself.
Kind = Literal["tool", "input", "frontend"]
Verdict = Literal["approve", "deny", "expired", "withdrawn"]


@dataclass(frozen=True, kw_only=True)
class Question:
    kind: Kind
    tool: str | None = None
    arguments: Json = field(default_factory=dict)
    tool_call_id: str | None = None
    message: str = ""
    schema: Json | None = None
    """What edited arguments, or a form's content, must match."""
    fingerprint: str | None = None
    """The tool's definition and origin when it was asked about."""
    key: str | None = None
    """What the server that asks calls this question."""
    needs_another: bool = False
    """The run's own owner may not approve it."""


@dataclass(frozen=True)
class Decision:
    verdict: Verdict
    arguments: Json | None = None
    feedback: str | None = None
    content: Any = None
    reply: Json | None = None
    """The `id` and `text` of the message that gave it, so that a repeat of that message decides nothing else."""
    by: str | None = None
    """The owner who gave it."""
    key: str | None = None
    """The credential that they gave it with."""
    order: str | None = None
    """The id of the order that made it."""

    @property
    def approved(self) -> bool:
        return self.verdict == "approve"


class Remember(BaseModel, extra="forbid", frozen=True):
    scope: Literal["chat", "owner"]
    seconds: float | None = Field(None, gt=0, le=1e10)
