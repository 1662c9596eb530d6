"""Finds the run that a request belongs to, or starts one in the chat that it continues."""

import time
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import NamedTuple

from app.api.common import Identified
from app.core.encoding import digest, plain
from app.core.errors import Conflict, Invalid, NotFound
from app.core.events import LIVE
from app.core.outputs import text_of
from app.core.questions import Decision
from app.protocols.following import settled
from app.protocols.openai.incoming import Completion
from app.runtime.admission import RunRequest, Ticket
from app.runtime.approvals import Answer
from app.runtime.runtime import Labelled

RETRY_SECONDS = 120  # for how long after a run has ended an SDK's retry joins it
OWED_SECONDS = 3600  # and the same request collects an answer that came after a pause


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

    async def join(self) -> Joined:
        if self.body.results():
            return Joined(await self._return_results())
        runtime, owner = self.caller
        frontend = self.body.frontend()
        label = self.body.history_hash(self.whose) + digest(self.body.model, vars(frontend))
        if not self.idempotency_key and (same := self._rejoinable(await runtime.labelled(owner, label))):
            return Joined(Ticket(same.run.id, same.run.chat_id), same.owed)
        request = RunRequest(
            owner=owner,
            agent=self.body.model,
            messages=self.body.new(),
            frontend=frontend,
            label=label,
            hanging_up_stops=True,
            idempotency_key=self.idempotency_key,
        )
        return await self._continue(request) or Joined(
            await runtime.submit(replace(request, messages=[*self.body.earlier(), *request.messages]))
        )

    def _rejoinable(self, identical: list[Labelled]) -> Labelled | None:
        now = time.time()
        for found in identical:
            run = found.run
            if run.status in LIVE and not self.caller.runtime.watched(run.id):
                return found
            if found.owed and run.status == "completed" and now - run.updated_at < OWED_SECONDS:
                return found
        recent = (
            found for found in identical if found.run.status in LIVE or now - found.run.updated_at < RETRY_SECONDS
        )
        return next(recent, None) if self.retry else None

    async def _continue(self, request: RunRequest) -> Joined | None:
        runtime, owner = self.caller
        if (answer := self.body.last_answer) is None:
            return None
        for found in await runtime.labelled(owner, self.body.history_hash(self.whose, answered=True), prefix=True):
            with suppress(Conflict, NotFound):  # someone else with the same history is busy in it, or it has gone
                if await self._gave(found, answer):
                    preface = await self._collect(found)
                    ticket = await runtime.submit(replace(request, chat_id=found.run.chat_id, follows=found.run.id))
                    return Joined(ticket, preface=preface)
        return None

    async def _gave(self, found: Labelled, answer: str) -> bool:
        """Whether this is the run that the client's last answer came from: its output, a pause, or a beginning."""
        runtime, run = self.caller.runtime, found.run
        if run.status == "completed" and answer.strip().endswith(text_of(run.output).strip() or "\0"):
            return True
        if "?request=" in answer:
            return any(request.id in answer for request in await runtime.approvals.of_run(run.id))
        if run.status in ("completed", *LIVE):
            return run.status in LIVE and not runtime.watched(run.id)
        async with runtime.chat(self.caller.owner, run.chat_id) as chat:
            said = [m.text for m in chat.messages.values() if m.run_id == run.id and m.role == "assistant"]
        return "".join(answer.split()) in "".join("".join(said).split())

    async def _collect(self, found: Labelled) -> str:
        if not found.owed or not (
            ending := (await settled(self.caller, Ticket(found.run.id, found.run.chat_id))).ending
        ):
            return ""
        await self.caller.runtime.mark_owed(found.run.id, False)
        return f"{text_of(ending.output)}\n\n" if ending.status == "completed" else ""

    async def _return_results(self) -> Ticket:
        """A call to one of the client's own tools has the id of its request."""
        approvals, answers = self.caller.runtime.approvals, []
        for position, said in self.body.results():
            with suppress(NotFound):
                request = await approvals.find(self.caller.owner, plain(said.tool_call_id or ""))
                if request.question.kind == "frontend":
                    answers.append(Answer(request, Decision("approve", content=said.message(position).to_journal())))
        if not answers:
            raise Invalid("messages: the tool result answers no call that this server made to a tool of yours.")
        await approvals.decide_all(answers)
        return Ticket.resuming(answer.request for answer in answers)
