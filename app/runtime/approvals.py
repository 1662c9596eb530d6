"""Decides requests, once each, and keeps the grants that remember a decision."""

import time
from collections.abc import Sequence
from dataclasses import replace
from typing import Any, NamedTuple

from sqlalchemy import Row

from app.core.errors import Conflict, Forbidden, Invalid, NotFound
from app.core.events import RunWaiting
from app.core.identity import Identity
from app.core.questions import Decision, Remember
from app.core.run import Frontend
from app.core.validation import mismatch
from app.db import requests
from app.db.database import Database
from app.db.writer import Write
from app.runtime.executor import Executor
from app.runtime.orders import Decide
from app.runtime.requests import Request
from app.runtime.screening import screened_frontend, screened_value


class Answer(NamedTuple):
    request: Request
    decision: Decision
    remember: Remember | None = None

    def check(self, by: Identity | None) -> None:
        """Refuse an answer that doesn't fit its question, or that isn't this caller's to give."""
        asked, decision = self.request.question, self.decision
        if self.request.decision:
            return
        if by and decision.approved and (bar := self.request.bars(by)):
            raise Forbidden(bar)
        if (
            by
            and by.owner != self.request.owner
            and (self.remember or decision.arguments not in (None, asked.arguments))
        ):
            raise Invalid("arguments, remember: only its owner can change a call, or allow others like it.")
        if self.remember and not (decision.approved and asked.fingerprint):
            raise Invalid("remember: only the approval of a tool call can be remembered.")
        if decision.arguments is not None and asked.kind != "tool":
            raise Invalid("arguments: this request is a question, so answer it in `content`.")
        if not decision.approved or not asked.schema:
            return
        if asked.kind == "input" and (problem := mismatch(asked.schema, decision.content or {})):
            raise Invalid(f"content{problem}")
        if decision.arguments is not None and (problem := mismatch(asked.schema, decision.arguments)):
            raise Invalid(f"arguments{problem}")


class ApprovalManager:
    def __init__(self, db: Database, executor: Executor) -> None:
        self._db, self._executor, self._audit = db, executor, executor.team.audit

    async def open(self, identity: Identity, after: str, limit: int) -> list[Request]:
        return [Request.from_row(row) for row in await self._db.read(requests.open_to(identity, after, limit))]

    async def of_run(self, run_id: str) -> list[Request]:
        return [Request.from_row(row) for row in await self._db.read(requests.OF_RUN, run=run_id)]

    async def blocking(self, run_id: str, pause: RunWaiting) -> list[Request]:
        """The pause's requests, unless one has been decided since, in which case more events follow."""
        waited_on = [request for request in await self.of_run(run_id) if request.id in pause.request_ids]
        return [] if any(request.decision for request in waited_on) else waited_on

    async def find(self, owner: str, request_id: str) -> Request:
        return await self.show(Identity(owner, "user"), request_id)

    async def show(self, identity: Identity, request_id: str) -> Request:
        """One of the caller's own, or of someone whom they oversee."""
        row = await self._db.first(requests.FIND, id=request_id)
        if not (
            row and (row.owner == identity.owner or (identity.sees_requests_of(row.owner) and row.kind != "frontend"))
        ):
            raise NotFound(f"No request '{request_id}'. GET /api/approvals lists the open ones.")
        return Request.from_row(row)

    async def frontend_call(self, owner: str, chat_id: str, call_id: str) -> Request | None:
        row = await self._db.first(requests.FRONTEND_CALL, owner=owner, chat_id=chat_id, call=call_id)
        return Request.from_row(row) if row else None

    async def decide(self, by: Identity, answer: Answer) -> None:
        if not await self.decide_all(by, [answer]):
            settled = (await self.find(answer.request.owner, answer.request.id)).decision
            raise Conflict(f"This request is no longer open: {settled and settled.verdict}.")

    async def decide_all(
        self, by: Identity | None, answers: Sequence[Answer], frontend: Frontend | None = None
    ) -> bool:
        """Apply one run's answers together, passing over those that come too late. Say whether any was in time."""
        for answer in answers:
            answer.check(by)
        if not (answers := [answer for answer in answers if not answer.request.decision]):
            return False
        if len({answer.request.run_id for answer in answers}) > 1:
            raise Invalid("These answers are for different runs. Send each run's by themselves.")
        first = answers[0].request
        guardrails, given = self._executor.guardrails, []
        for request, decision, remember in answers:
            feedback = await screened_value(decision.feedback, guardrails)
            given.append(
                (
                    request.id,
                    replace(decision, feedback=feedback, by=by.owner if by else None, key=by.source if by else None),
                    remember,
                )
            )
        frontend = frontend and await screened_frontend(frontend, guardrails)
        order = Decide(owner=first.owner, chat_id=first.chat_id, run_id=first.run_id, answers=given, frontend=frontend)
        return bool(await self._executor.order(order))

    async def expire_due(self) -> float | None:
        while (row := await self._db.first(requests.NEXT_TO_EXPIRE)) and row.expires_at <= time.time():
            await self.decide_all(None, [Answer(Request.from_row(row), Decision("expired"))])
        return row.expires_at if row else None

    async def grants(self, owner: str, after: str, limit: int) -> Sequence[Row[Any]]:
        return await self._db.read(requests.GRANTS, owner=owner, now=time.time(), after=after, limit=limit)

    async def revoke(self, owner: str, grant_id: str) -> None:
        try:
            revocation = Write(requests.REVOKE, {"grant": grant_id, "of": owner}, must_match=True)
            await self._db.write(revocation, self._audit.entry("grant_revoked", owner, grant_id=grant_id))
        except Conflict:
            raise NotFound(f"No grant '{grant_id}'. GET /api/grants lists them.") from None
