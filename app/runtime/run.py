"""A run while it is in memory: its status, its clock, and how it ends."""

import asyncio
import time
from collections.abc import Coroutine, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from itertools import takewhile
from typing import Any, Protocol

from sqlalchemy import Row

from app.agents.direct import DIRECT
from app.catalog.catalog import Catalog
from app.catalog.entry import begin
from app.core.calls import Call
from app.core.encoding import Json, new_id, plain
from app.core.errors import LimitReached, NarthexError
from app.core.events import (
    Ending,
    Event,
    MessageDropped,
    Problem,
    RunFinished,
    RunWaiting,
    Status,
    TextDelta,
    Usage,
    Warned,
)
from app.core.identity import Identity
from app.core.messages import Message, last_asked, open_calls
from app.core.outputs import text_of
from app.core.questions import Decision, Question
from app.core.run import REMOTE_WORK, Frontend
from app.db import requests, runs
from app.db.database import Database
from app.db.writer import Write
from app.guardrails.guardrails import Guardrails
from app.guardrails.inlet import clear
from app.guardrails.outlet import Outlet
from app.runtime.account import RunAccount
from app.runtime.changes import Changes
from app.runtime.chat import Chat
from app.runtime.duties import Duties
from app.runtime.effects import ChatEffects
from app.runtime.feed import Feed
from app.runtime.journal import Journal
from app.runtime.log import Log
from app.runtime.metrics import Metrics
from app.runtime.outbox import Outbox
from app.runtime.requests import Request, Requests
from app.runtime.scope import SPOKEN, RootScope
from app.runtime.witness import Witness
from app.team.meter import Account, Meter
from app.team.team import Team

HALT_SECONDS = 2
HANDOVER_TURNS = 10  # of the event loop, in which one task's end has led to the next one's start


class Host(Protocol):
    """What a run needs from whatever executes it."""

    db: Database
    team: Team
    changes: Changes
    draining: bool
    duties: Duties
    outbox: Outbox
    metrics: Metrics

    @property
    def guardrails(self) -> Guardrails: ...
    def link(self, request_id: str) -> str: ...
    def feed(self, run_id: str) -> Feed: ...
    def meter(self, account: Account, owner: str, agent: str) -> Meter: ...
    def chore(self, work: Coroutine[Any, Any, None]) -> None: ...
    def on_waiting(self, run: "LoadedRun") -> None: ...
    def on_failure(self, run: "LoadedRun", error: NarthexError) -> None: ...


@dataclass(eq=False)
class LoadedRun:
    host: Host
    chat: Chat
    catalog: Catalog
    agent: str
    frontend: Frontend
    id: str = field(default_factory=new_id)
    usage: Usage = field(default_factory=Usage)
    attempt: int = 1
    stalls: int = 0
    stored_status: Status | None = None
    label: str | None = None
    trace: str | None = None
    restored: bool = False
    by: Identity | None = None
    """Who started it, for as long as it is first loaded."""

    def __post_init__(self) -> None:
        host, identity = self.host, {"run_id": self.id, "owner": self.chat.owner}
        self.limits = self.catalog.limits
        self.witness = Witness(self)
        self.feed = host.feed(self.id)
        self.log = Log(
            host.db,
            self.feed,
            identity,
            self.attempt,
            self._begin_commit,
            self.witness,
            lambda e: host.on_failure(self, e),
        )
        self.journal = Journal(self.log, identity)
        self.requests = Requests(self.log)
        self.effects = ChatEffects(host, self.chat, self.log, self.id)
        self.meter = host.meter(RunAccount(self), self.chat.owner, self.agent)
        self.guardrails = host.guardrails
        self.outlet = Outlet(self.guardrails, self._send)
        self.root = RootScope(self, self.agent)
        self.task: asyncio.Task[None] | None = None
        self.unload_timer: asyncio.TimerHandle | None = None
        self.ending: RunFinished | None = None
        self.superseded = False
        """A message has come instead of a decision, so the run yields its turn as soon as it only waits."""
        self._committing = self.stored_status
        self.halting = False
        self.working = 1
        """How many leaves of the tree of scopes can advance."""
        self._lingering = 0
        self._stopped: list[Json] = []
        self._deadline: asyncio.Timeout | None = None
        self._since: float | None = None
        self._unfinished: list[TextDelta] = []

    @classmethod
    async def restore(cls, host: Host, chat: Chat, catalog: Catalog, row: Row[Any]) -> "LoadedRun":
        entries, asked = await host.db.read(runs.JOURNAL, run=row.id), await host.db.read(requests.OF_RUN, run=row.id)
        frontend, usage = Frontend(**row.frontend), Usage(**row.usage)
        progress = usage, row.attempt + 1, row.stalls, row.status
        run = cls(
            host, chat, catalog, row.agent, frontend, row.id, *progress, trace=row.trace, restored=bool(row.restored)
        )
        for entry in entries:
            run.journal.restore(entry.path, entry.input, entry.value)
        run.requests.by_path = {request.path: Request.from_row(request) for request in asked}
        run.requests.withdraw([request for request in run.requests.open if request.in_flight])
        return run

    @property
    def status(self) -> Status:
        return self.ending.status if self.ending else self.chat.runs[self.id]

    def set_status(self, status: Status) -> None:
        self._tick()
        self.chat.runs[self.id] = status
        self.log.stage()
        if self._deadline and not self._deadline.expired():
            now = asyncio.get_running_loop().time()
            self._since = now if status == "running" else None
            self._deadline.reschedule(self._since and now + self.limits.seconds - self.usage.seconds)

    def _tick(self) -> None:
        if self._since:
            before, self._since = self._since, asyncio.get_running_loop().time()
            self.usage.seconds = round(self.usage.seconds + self._since - before, 3)

    def _begin_commit(self) -> list[Write]:
        """The writes for the chat's row and the run's, with which each commit opens."""
        self._tick()
        self.stored_status = self._committing  # commits are serial, so the one before this has succeeded
        self._committing = self.status
        values: Json = {
            "status": self.status,
            "attempt": self.attempt,
            "stalls": self.stalls,
            "usage": replace(self.usage),
            "updated_at": time.time(),
        }
        if self.ending:
            values |= {"output": self.ending.output, "error": self.ending.error, "specs": None, "frontend": None}
        # The head may point at messages that only the front run is about to store.
        chat = [*self.chat.fence, *(self.chat.save() if self.chat.front == self.id else ())]
        if self.stored_status:
            return [*chat, Write(runs.CHANGE, {"run": self.id, **values})]
        names = {"id": self.id, "chat_id": self.chat.id, "agent": self.agent, "created_at": values["updated_at"]}
        pinned = {"specs": self.catalog.source, "frontend": self.frontend, "label": self.label, "trace": self.trace}
        return [*chat, Write(runs.ADD, self.chat.identity | names | pinned | values)]

    def save_frontend(self) -> None:
        self.log.stage(Write(runs.CHANGE, {"run": self.id, "frontend": replace(self.frontend)}))

    def emit(self, step: str, event: Event) -> None:
        self.outlet.emit(step, event)

    def _send(self, step: str, event: Event) -> None:
        if isinstance(event, Warned):  # once in a run
            if self.journal.count(event):
                return
            self.journal.record(f"{self.agent}#warning.{new_id()}", True, event)
        if step == self.agent and isinstance(event, TextDelta):
            self._unfinished.append(event)
        elif step == self.agent and isinstance(event, MessageDropped):
            self._unfinished.clear()
        self.log.emit(step, event)

    def drop_unfinished(self) -> None:
        self.outlet.discard(self.agent)
        if self._unfinished:
            self.emit(self.agent, MessageDropped(self._unfinished[0].message_id))

    def stop_remote_work(self, below: str = "") -> None:
        for work in self.journal.values(REMOTE_WORK, below):
            if work not in self._stopped:
                self._stopped.append(work)
                self.host.chore(self.catalog.stop_remote(work["agent"], work["id"]))

    def append(self, message: Message) -> None:
        """It has passed the outlet."""
        self.log.check_open()
        self.log.stage(self.chat.add(message, self.id))
        self._unfinished.clear()
        self.stalls = 0

    def admit_messages(self) -> bool:
        """Place this run's pending messages in the chat, and say whether it had any."""
        self.log.check_open()
        if due := [message for message in self.chat.pending if message.run_id == self.id]:
            self.log.stage(*self.chat.admit(due))
        return bool(due)

    def open_request(self, path: str, question: Question, in_flight: bool) -> Request:
        patience = self.limits.approval_seconds
        request = Request(
            owner=self.chat.owner,
            run_id=self.id,
            chat_id=self.chat.id,
            path=path,
            question=replace(question, arguments=plain(question.arguments)),
            in_flight=in_flight,
            expires_at=patience and time.time() + patience,
        )
        self.requests.add(request)
        if patience:
            self.log.commit_soon().add_done_callback(lambda _: self.host.duties.wake("expiry"))
        return request

    @contextmanager
    def waiting_on(self, request: Request) -> Iterator[asyncio.Future[Decision]]:
        try:
            yield self.requests.waker(request)
        finally:
            self.requests.forget(request)
            if not request.decision and not self.halting:  # the branch gave up, so an answer would reach nobody
                self.requests.withdraw([request])

    def linger(self) -> None:
        """Don't take the run for waiting just yet."""
        if not self._lingering:
            asyncio.get_running_loop().call_soon(self._count_down)
        self._lingering = HANDOVER_TURNS

    def _count_down(self) -> None:
        self._lingering -= 1
        if self._lingering:
            asyncio.get_running_loop().call_soon(self._count_down)
        else:
            self.review_status()

    def review_status(self) -> None:
        if self.halting or (self._lingering and not self.working):
            return
        if self.working and self.status == "waiting":
            self.set_status("running")
        elif not self.working and self.status == "running" and (blocking := self.requests.blocking):
            self.set_status("waiting")
            self.emit(self.agent, RunWaiting(blocking))
            self.host.on_waiting(self)

    async def perform(self) -> Any:
        """Run the first step, from the start or from where the journal ends."""
        try:
            async with asyncio.timeout(None) as self._deadline:
                self.set_status("running")
                await clear(self.root, lambda message: self.log.stage(*self.chat.rewrite(message)))
                output = plain(await begin(self.catalog, self.agent, self.root, last_asked(self.chat.branch)))
                return output if self.agent == DIRECT else await self.outlet.conclude(self.root, output)
        except TimeoutError:
            if self._deadline and self._deadline.expired():
                raise LimitReached(f"The run took over {self.limits.seconds:g} s. Raise limits.seconds.") from None
            raise
        finally:
            self._tick()
            self._deadline = self._since = None

    def interrupt(self) -> None:
        self.halting = True
        if self.task:
            self.task.cancel()

    async def halt(self) -> None:
        """Stop executing, and leave the stored status as it is."""
        self.interrupt()
        if self.task and self.task is not asyncio.current_task():
            await asyncio.wait([self.task], timeout=HALT_SECONDS)

    def end(self, status: Ending, output: Any = None, error: Problem | None = None) -> None:
        """Stage all that leaves the chat valid, and then `run_finished`."""
        if self.ending or self.log.sealed:
            return
        self.halting = True
        self.requests.withdraw(self.requests.open)
        if self.chat.front == self.id:
            self._tidy_chat(status, output)
        self.ending = RunFinished(status, output, error, self.usage)
        self.emit(self.agent, self.ending)
        self.log.sealed = True

    def _tidy_chat(self, status: Ending, output: Any) -> None:
        for id, part in open_calls(self.chat.branch).items():
            self.append(Call(self.root, id, part).close("cancelled", "The run ended before this call had a result."))
        if status == "failed":
            self.drop_unfinished()
        elif self._unfinished:
            text = "".join(delta.text for delta in self._unfinished)
            self.append(Message.assistant(text, self._unfinished[0].message_id))
        elif status == "completed" and not _is_answer(self.chat.branch[-1], output):
            answer = Message.assistant(text_of(output))
            self._send(self.agent, TextDelta(answer.id, answer.text))
            self.append(answer)
        self.admit_messages()
        # The messages of runs that were cancelled in the queue, once theirs would have been the next turn.
        self.log.stage(*self.chat.admit(takewhile(lambda m: m.run_id not in self.chat.runs, self.chat.pending)))


def _is_answer(message: Message, output: Any) -> bool:
    """A step that answers for the run may have spoken, and then given something else."""
    return message.role == "assistant" and (not message.id.endswith(SPOKEN) or message.text == output)
