"""Finds the run that a request belongs to, or starts one in the chat that it continues."""

import time
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import NamedTuple

from app.api.common import Identified
from app.core.encoding import digest, plain
from app.core.errors import Conflict, NotFound
from app.core.events import LIVE
from app.core.outputs import text_of
from app.core.questions import Decision
from app.protocols.following import settled
from app.protocols.openai.incoming import Completion
from app.runtime.admission import RunRequest, Ticket
from app.runtime.approvals import Answer
from app.runtime.runtime import Labelled, RunView

RETRY_SECONDS = 120  # for how long after a run has ended an SDK's retry joins it
OWED_SECONDS = 3600  # and the same request collects an answer that came after a pause
COME_BACK = "Then send the same request again, or any message, to get the answer."
NOT_TAKEN = "[This agent takes no message while it waits. Send yours again once you have its answer.]\n\n"


class Joined(NamedTuple):
    ticket: Ticket
    owed: bool = False
    preface: str = ""
    """The answer to the turn before, if its client never got it."""


@dataclass
class Joining:
    caller: Identified
    body: Completion
    whose: list[str | None]
    """What the headers say of the person and their chat, where many share one key."""
    retry: bool
    idempotency_key: str | None
    person: str | None

    async def join(self) -> Joined:
        runtime, owner = self.caller.runtime, self.caller.owner
        frontend = replace(self.body.frontend(), person=self.person)
        label = self.body.history_hash(self.whose) + digest(self.body.model, vars(frontend))
        request = RunRequest(
            by=self.caller.identity,
            agent=self.body.model,
            messages=self.body.new,
            earlier=self.body.earlier(),
            frontend=frontend,
            label=label,
            hanging_up_stops=True,
            idempotency_key=self.idempotency_key,
        )
        identical = await runtime.labelled(owner, label)
        joined = await self._resume(request, identical) or await self._ask(request, identical)
        owed = any(found.owed and found.run.id == joined.ticket.run_id for found in identical)
        return joined._replace(owed=joined.owed or owed)

    async def _resume(self, request: RunRequest, identical: list[Labelled]) -> Joined | None:
        """For a request that holds results of the client's own tools."""
        if not (results := await self._results()):
            return None
        ticket = Ticket.resuming(result.request for result in results)
        if request.messages and all(found.run.id != ticket.run_id for found in identical):
            if all(result.request.decision for result in results):  # the reply to them failed, or was stopped
                request.chat_id, request.follows = ticket.chat_id, ticket.run_id
                return None
            await self._steer(ticket, request)
        await self.caller.decide(results)
        return Joined(ticket)

    async def _ask(self, request: RunRequest, identical: list[Labelled]) -> Joined:
        runtime, before = self.caller.runtime, await self._turn_before()
        self.body.question()
        if not self.idempotency_key and (same := await self._rejoinable(identical)):
            preface = self._undelivered(before) if before and before.run.id != same.run.id else ""
            return Joined(Ticket(same.run.id, same.run.chat_id), preface=preface)
        with suppress(Conflict, NotFound):  # someone else with the same history is busy in the chat, or it has gone
            if before:
                return await self._follow(before, request)
            ticket = await runtime.submit(request)
            return Joined(Ticket(ticket.run_id, ticket.chat_id))  # from the start, if its key has steered a run
        return Joined(await runtime.submit(replace(request, chat_id=None, follows=None)))

    async def _rejoinable(self, identical: list[Labelled]) -> Labelled | None:
        now = time.time()
        for found in identical:
            run = found.run
            if run.status in LIVE and not await self.caller.runtime.watched(run.id):
                return found
            if found.owed and run.status != "cancelled" and now - run.updated_at < OWED_SECONDS:
                return found
        recent = (
            found for found in identical if found.run.status in LIVE or now - found.run.updated_at < RETRY_SECONDS
        )
        return next(recent, None) if self.retry else None

    async def _turn_before(self) -> Labelled | None:
        runtime, owner = self.caller.runtime, self.caller.owner
        if (answer := self.body.last_answer) is None:
            return None
        asked_alike = await runtime.labelled(owner, self.body.history_hash(self.whose, answered=True), prefix=True)
        for found in sorted(asked_alike, key=lambda found: found.run.output != answer):
            with suppress(NotFound):
                if await self._gave(found.run, answer):
                    return found
        return None

    async def _gave(self, run: RunView, answer: str) -> bool:
        """Whether this is the run that the client's last answer came from: its output, a pause, or a beginning."""
        runtime = self.caller.runtime
        if "?request=" in answer and any(request.id in answer for request in await runtime.approvals.of_run(run.id)):
            return True
        if run.status == "completed":  # a stream has what was said on the way, in paragraphs before it
            return f"\n{answer.strip()}".endswith(f"\n{text_of(run.output).strip()}")
        if run.status in LIVE:
            return False
        async with runtime.chat(self.caller.owner, run.chat_id) as chat:
            said = [m.text for m in chat.messages.values() if m.run_id == run.id and m.role == "assistant"]
        whole, held = ("".join(text.split()) for text in ("".join(said), answer))
        return whole.startswith(held) and bool(held) == bool(whole)

    async def _follow(self, before: Labelled, request: RunRequest) -> Joined:
        """First give the client what it is owed of the turn before."""
        runtime, owner, run = self.caller.runtime, self.caller.owner, before.run
        if before.owed:
            batch = await settled(self.caller, Ticket(run.id, run.chat_id))
            if any(waiting.id not in (self.body.last_answer or "") for waiting in batch.waiting):  # a new pause
                taken = await self._steer(ticket := Ticket.resuming(batch.waiting), request)
                return Joined(ticket, owed=True, preface="" if taken else NOT_TAKEN)
            if batch.ending:
                before = before._replace(run=await runtime.run(owner, run.id))
                await runtime.mark_owed(run.id, False)
        ticket = await runtime.submit(replace(request, chat_id=run.chat_id, follows=run.id))
        return Joined(ticket, preface=self._undelivered(before))

    def _undelivered(self, before: Labelled) -> str:
        run, missed = before.run, before.owed or (self.body.last_answer or "").rstrip().endswith(COME_BACK)
        if not missed or run.status not in ("completed", "failed"):
            return ""
        return f"[{run.error.detail}]\n\n" if run.error else f"{text_of(run.output)}\n\n"

    async def _steer(self, ticket: Ticket, request: RunRequest) -> bool:
        """The run becomes the answer to the request. Say whether it could take in its messages."""
        runtime = self.caller.runtime
        if taken := self.caller.catalog.can_steer((await runtime.run(self.caller.owner, ticket.run_id)).agent):
            await runtime.submit(replace(request, chat_id=ticket.chat_id, on_busy="steer"))
        await runtime.relabel(ticket.run_id, request.label)
        return taken

    async def _results(self) -> list[Answer]:
        """A call to one of the client's own tools has the id of its request."""
        answers = []
        for position, said in self.body.results():
            with suppress(NotFound):
                request = await self.caller.runtime.approvals.find(self.caller.owner, plain(said.tool_call_id or ""))
                if request.question.kind == "frontend" and (not request.decision or request.decision.approved):
                    answers.append(Answer(request, Decision("approve", content=said.message(position).to_journal())))
        return answers
