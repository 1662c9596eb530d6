"""A request for a decision, and the ones that a loaded run has made."""

import asyncio
import time
from dataclasses import dataclass, field
from typing import Any

from sqlalchemy import Row

from app.core.encoding import Json, new_id
from app.core.events import ApprovalRequired, ApprovalResolved, Position
from app.core.identity import Identity
from app.core.questions import Decision, Question
from app.db import requests
from app.db.writer import Write
from app.runtime.log import Log


@dataclass(kw_only=True)
class Request:
    id: str = field(default_factory=new_id)
    owner: str
    run_id: str
    chat_id: str
    path: str
    question: Question
    in_flight: bool
    position: Position = field(default_factory=Position)
    created_at: float = field(default_factory=time.time)
    expires_at: float | None
    decision: Decision | None = None

    @classmethod
    def from_row(cls, row: Row[Any]) -> "Request":
        parsed: Json = {
            "question": Question(**row.question),
            "position": Position.parse(row.position),
            "decision": row.decision and Decision(**row.decision),
        }
        return cls(**{name: getattr(row, name) for name in cls.__dataclass_fields__} | parsed)

    @property
    def step(self) -> str:
        return self.path.partition("#")[0]

    def bars(self, identity: Identity) -> str | None:
        """Why this caller, who may see the request, may not approve it."""
        if self.question.kind == "tool" and identity.role == "agent":
            return "An agent's key can't approve a tool. A person must."
        if self.question.needs_another and identity.owner == self.owner:
            return "The rules ask that someone other than the requester approves this: an approver or an admin."
        return None

    @property
    def announcement(self) -> ApprovalRequired:
        asked = self.question
        return ApprovalRequired(
            self.id,
            asked.kind,
            asked.tool,
            asked.arguments,
            asked.tool_call_id,
            asked.message,
            asked.schema,
            self.expires_at,
        )


def link_to(base_url: str, request_id: str) -> str:
    """It carries no authority: the page asks its reader to sign in, so a model that reads the link can't use it."""
    return f"{base_url}/decide?request={request_id}"


class Requests:
    """The row is the truth. A future only wakes the branch that waits on it."""

    def __init__(self, log: Log) -> None:
        self._log = log
        self.by_path: dict[str, Request] = {}
        self._wakers: dict[str, tuple[Request, asyncio.Future[Decision]]] = {}

    @property
    def open(self) -> list[Request]:
        return [request for request in self.by_path.values() if not request.decision]

    @property
    def blocking(self) -> list[str]:
        """The ids that branches wait on, or none if one of those is about to wake."""
        waited_on = [request for request, _ in self._wakers.values()]
        return [] if any(request.decision for request in waited_on) else [request.id for request in waited_on]

    def add(self, request: Request) -> None:
        self._log.emit(request.step, request.announcement)
        request.position = self._log.position
        self.by_path[request.path] = request
        asked = request.question
        stored = {
            "position": str(request.position),
            "kind": asked.kind,
            "tool_call_id": asked.tool_call_id,
            "open": True,
        }
        self._log.stage(Write(requests.ADD, vars(request) | stored))

    def resolve(self, request: Request, decision: Decision) -> None:
        self._log.stage(
            Write(requests.DECIDE, {"request": request.id, "open": False, "decision": decision}, must_match=True)
        )
        request.decision = decision
        self._log.emit(request.step, ApprovalResolved(request.id, decision.verdict, decision.by, decision.arguments))

    def withdraw(self, withdrawn: list[Request]) -> None:
        for request in withdrawn:
            self.resolve(request, Decision("withdrawn"))

    def waker(self, request: Request) -> asyncio.Future[Decision]:
        future: asyncio.Future[Decision] = asyncio.get_running_loop().create_future()
        self._wakers[request.id] = request, future
        return future

    def forget(self, request: Request) -> None:
        del self._wakers[request.id]

    def wake(self) -> None:
        for request, future in self._wakers.values():
            if request.decision and not future.done():
                future.set_result(request.decision)
