"""Turns a message into a run, or into part of one that is already live."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Annotated, Any, Literal, NamedTuple

from pydantic import PlainSerializer, PlainValidator
from sqlalchemy import Row

from app.catalog.catalog import Catalog
from app.catalog.specs import FRONT_AGENT
from app.core.encoding import digest
from app.core.errors import Conflict, Invalid, Overloaded, Unavailable
from app.core.events import Position, RunStarted, Status, Warned
from app.core.identity import Identity
from app.core.messages import FLAGGED, Message
from app.core.run import Frontend
from app.db import runs
from app.db.writer import Write
from app.runtime.chat import Chat
from app.runtime.executor import Executor
from app.runtime.placement import Placement, append, place
from app.runtime.requests import Request
from app.runtime.run import LoadedRun
from app.runtime.screening import screened

LONGEST_QUEUE = 100

OnBusy = Literal["queue", "reject", "interrupt", "steer"]
Carried = Annotated[Message, PlainSerializer(Message.to_journal), PlainValidator(Message.from_journal)]


@dataclass(kw_only=True)
class RunRequest:
    by: Identity
    messages: Sequence[Carried]
    earlier: Iterable[Carried] = ()
    """What was said before, as plain context. It is read only if the chat is new."""
    chat_id: str | None = None
    agent: str = FRONT_AGENT
    frontend: Frontend = field(default_factory=Frontend)
    on_busy: OnBusy | None = None
    hanging_up_stops: bool = False
    """This protocol's clients stop a run by hanging up, so a run that nobody watches may be interrupted."""
    idempotency_key: str | None = None
    attempt_id: str | None = None
    """Tells a retry from a wish to regenerate, which look the same when the messages have the client's ids."""
    seen: Sequence[str] | None = None
    """The ids of the messages that the client holds, if it keeps a copy of the history."""
    follows: str | None = None
    """The run whose answer these messages go on from. If later turns are in the way, the chat must be idle."""
    label: str | None = None
    """By which `Runtime.labelled` will find the run."""
    replaces: str | None = None
    """The id of the user message that this one is an edit of."""

    step: str | None = None
    """One of the gateway's own, which takes the message in place of an agent."""

    trace: str | None = None

    @property
    def owner(self) -> str:
        return self.by.owner

    @property
    def key(self) -> str | None:
        return self.idempotency_key and digest(self.owner, self.idempotency_key)

    @cached_property
    def fingerprint(self) -> str:
        # A client whose requests are labelled names no chat, and the one that is found for it may vary.
        return digest(None if self.label else self.chat_id, self.agent, self.messages[-1].fingerprint)


class Ticket(NamedTuple):
    """Where to watch from."""

    run_id: str
    chat_id: str
    after: Position = Position()

    @classmethod
    def resuming(cls, requests: Iterable[Request]) -> "Ticket":
        """For a client that has seen these requests, and so all that came before them."""
        latest = max(requests, key=lambda request: (request.run_id, request.position))
        return cls(latest.run_id, latest.chat_id, latest.position)


@dataclass
class Admission:
    executor: Executor
    catalog: Catalog
    request: RunRequest
    order_id: str | None
    """Given if the same order may be carried out again."""

    async def admit(self, chat: Chat) -> Ticket:
        request = self.request
        if ticket := await self._retried(request.key) or await self._retried(self.order_id):
            return ticket
        if request.seen is None:
            return await self._accept(chat, append(chat, request.messages, request.follows), request.key)
        placement = place(chat, request.messages, request.seen, request.replaces)
        question = placement.new[-1] if placement.new else chat.messages[placement.parent or ""]
        editing = bool(placement.new)
        if placement.branches(chat) and (ticket := await self._attempted(chat, question, editing)):
            return ticket
        if not placement.new and question.run_id in chat.runs:
            return Ticket(question.run_id, chat.id)
        return await self._accept(chat, placement, request.key or self._attempt_key(question))

    def _attempt_key(self, message: Message) -> str | None:
        return self.request.attempt_id and digest(self.request.attempt_id, self.request.agent, message.key)

    async def _attempted(self, chat: Chat, question: Message, editing: bool) -> Ticket | None:
        """The run that this same attempt has already started for this question, under any version of its id."""
        found = None
        for version in [message for message in chat.messages.values() if message.id == question.id]:
            if row := await self._receipt(self._attempt_key(version)):
                if editing and version in chat.branch:  # so this client never changes its attempt id
                    return None
                found = _ticket(row) if version.fingerprint == question.fingerprint else found
        return found

    async def _accept(self, chat: Chat, placement: Placement, key: str | None) -> Ticket:
        self._check_capacity(chat)
        await self.executor.team.rates.take(chat.owner, "runs")
        earlier = [] if chat.messages else list(self.request.earlier)
        new = [*await screened(earlier, self.executor.guardrails, asking=False), *placement.new]
        branching = placement.branches(chat)
        steered = await self._make_room(chat, branching)
        if branching:
            chat.move_head(placement.parent)
        after = steered.log.position if steered else Position()
        its_turn = not chat.runs
        run = steered or self._new_run(chat, "running" if its_turn else "queued")
        run.log.stage(*(chat.add(message, run.id, placed=its_turn) for message in new))
        if new and (flag := new[-1].notes.get(FLAGGED)):
            run.emit(run.agent, Warned(**flag))
        for known_by in filter(None, [key, self.order_id]):
            receipt = {"key": known_by, "request": self.request.fingerprint, "position": str(after)}
            run.log.stage(Write(runs.ADD_SUBMISSION, {"owner": chat.owner, "run_id": run.id, **receipt}))
        run.feed.expects_watcher = True
        await (self.executor.start(run) if run.status == "running" else run.log.commit())
        await self.executor.advance(chat)
        return Ticket(run.id, chat.id, after)

    async def _retried(self, key: str | None) -> Ticket | None:
        if (row := await self._receipt(key)) and row.request != self.request.fingerprint:
            raise Invalid("Idempotency-Key: this key was used for a different request. Send a new key.")
        return _ticket(row) if row else None

    async def _receipt(self, key: str | None) -> Row[Any] | None:
        return await self.executor.db.first(runs.FIND_SUBMISSION, owner=self.request.owner, key=key) if key else None

    def _check_capacity(self, chat: Chat) -> None:
        if self.executor.draining:
            raise Unavailable("The gateway is shutting down. Try again in a moment.")
        if len(chat.runs) > LONGEST_QUEUE and self.request.on_busy != "interrupt":
            raise Overloaded(f"{LONGEST_QUEUE} messages are queued in this chat already. Wait, or cancel its runs.")
        loaded, most = self.executor.loaded.values(), self.executor.settings.max_live_runs
        if len(loaded) >= most and sum(run.status != "waiting" for run in loaded) >= most:
            raise Overloaded(f"{most} runs are live already. Try again shortly, or raise NARTHEX_MAX_LIVE_RUNS.")

    async def _make_room(self, chat: Chat, branching: bool) -> LoadedRun | None:
        """Apply `on_busy`. Give the live run if the message is to steer it."""
        while (front := self.executor.loaded.get(chat.front or "")) and front.ending:
            await self.executor.cancel(chat, front.id)
        if not chat.front:
            return None
        policy = self.request.on_busy
        if policy == "reject":
            raise Conflict(f"Run {chat.front} is live in this chat. Wait for it, cancel it, or set on_busy.")
        if policy == "interrupt" or branching:
            for run_id in list(chat.runs):
                await self.executor.cancel(chat, run_id)
        elif policy == "steer":
            run = await self.executor.load(chat, chat.front)
            if (
                not run.ending
                and run.catalog.can_steer(run.agent)
                and not any(m.withheld for m in self.request.messages)
            ):
                return run
        elif policy is None:
            abandoned = self.request.hanging_up_stops and not await self.executor.is_present("watcher", chat.front)
            if abandoned or chat.runs[chat.front] == "waiting":
                await self.executor.cancel(chat, chat.front)
            elif front and front.requests.open:
                front.superseded = True
        return None

    def _new_run(self, chat: Chat, status: Status) -> LoadedRun:
        request = self.request
        agent = request.step or request.agent
        run = LoadedRun(
            self.executor,
            chat,
            self.catalog,
            agent,
            request.frontend,
            label=request.label,
            trace=request.trace,
            by=request.by,
        )
        self.executor.loaded[run.id] = run
        run.set_status(status)
        run.emit(run.agent, RunStarted(status))
        return run


def _ticket(receipt: Row[Any]) -> Ticket:
    return Ticket(receipt.run_id, receipt.chat_id, Position.parse(receipt.position))
