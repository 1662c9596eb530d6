"""The `Run` that a step is given: a loaded run, seen from one path."""

import asyncio
from collections.abc import Iterator
from contextlib import AbstractAsyncContextManager, AbstractContextManager, ExitStack, contextmanager, nullcontext
from functools import cached_property
from itertools import count, takewhile
from typing import TYPE_CHECKING, Any

from pydantic_ai.models import Model

from app.core import tracing
from app.core.calls import Call
from app.core.encoding import plain
from app.core.errors import ReplayError
from app.core.events import (
    Ending,
    Event,
    MessageDropped,
    StateChanged,
    StepFinished,
    StepStarted,
    TextDelta,
    ToolCall,
    ToolResult,
)
from app.core.messages import Message, open_calls
from app.core.questions import Decision, Question
from app.core.run import Charge, Step
from app.guardrails.guardrails import UNGUARDED
from app.runtime.clock import Clock

if TYPE_CHECKING:
    from app.runtime.run import LoadedRun

# Long enough for branches that were started together to have shown up, so that the run isn't taken for idle.
SIBLING_SECONDS = 0.005
SPOKEN = "-spoken"
"""Ends the id of a message that a step has said for the run."""


class Scope:
    def __init__(self, run: "LoadedRun", path: str, clocks: tuple[Clock, ...] = ()) -> None:
        self._run, self.path, self._clocks = run, path, clocks
        self.id, self.owner, self.chat_id, self.directory = run.id, run.chat.owner, run.chat.id, run.catalog
        self.limits, self.usage, self.frontend, self.effects = run.limits, run.usage, run.frontend, run.effects
        self.guardrails, self.restored, self.by_agent = run.guardrails, run.restored, run.frontend.by_agent
        self._children = 0
        self._answers = False

    async def call(
        self, name: str, step: Step, input: Any, *, answers: bool = False, seconds: float | None = None
    ) -> Any:
        with self.branch(name) as child:
            if finished := child.recall("finished", ["output of", input]):
                return finished["output"]
            if not child.recall("started", ["start of", input]):
                child.record("started", True, ["start of", input])
                child.emit(StepStarted())
            child._answers = answers and (self._answers or self is self._run.root) and not self._run.outlet.holds_all
            try:
                await self.commit()  # so that whatever the step does, all that it follows from is on disk
                with tracing.span(name, {"narthex.step": child.path}):
                    async with child._limited(name, seconds):
                        output = plain(await step(child, input))
            except (Exception, asyncio.CancelledError) as error:
                if not self._run.halting:
                    child._abandon("failed" if isinstance(error, Exception) else "cancelled")
                raise
            child.record("finished", {"output": output}, ["output of", input])
            child.emit(StepFinished("completed"))
            return output

    def _limited(self, name: str, seconds: float | None) -> AbstractAsyncContextManager[None]:
        if seconds is None:
            return nullcontext()
        self._clocks += (clock := Clock(seconds),)
        return clock.running(name)

    def _abandon(self, status: Ending) -> None:
        """The run may go on without this step, so nothing of it is left open."""
        for id, part in open_calls(self.transcript).items():
            Call(self, id, part).close("cancelled", "Its step ended before this call had a result.")
        self.effects.give_up(self.path)
        self._run.stop_remote_work(self.path)
        if self._answers:
            self._run.drop_unfinished()
        self.emit(StepFinished(status))

    async def ask(self, name: str, question: Question, *, in_flight: bool = False) -> Decision:
        path = f"{self.path}#{name}"
        request = self._run.requests.by_path.get(path)
        if request and (request.question.tool, request.question.arguments) != (
            question.tool,
            plain(question.arguments),
        ):
            raise ReplayError(f"'{path}' was already asked about something else. Give each question its own name.")
        if request and request.decision:
            return request.decision
        with ExitStack() as waiting:
            with self._child(working=True):  # until it is open, so that questions asked together make one pause
                await asyncio.sleep(SIBLING_SECONDS)
                request = request or self._run.open_request(path, question, in_flight)
                if request.decision:
                    return request.decision
                decided = waiting.enter_context(self._run.waiting_on(request))
                waiting.enter_context(self._child(working=False))
            return await decided

    async def reserve(self, model: Model, tokens: int) -> Charge:
        return await self._run.meter.reserve(self.path, model, tokens)

    def asked(self, name: str) -> Question | None:
        request = self._run.requests.by_path.get(f"{self.path}#{name}")
        return request.question if request else None

    def branch(self, name: str) -> AbstractContextManager["Scope"]:
        return self._below(Scope, name)

    def aside(self) -> AbstractContextManager["Scope"]:
        return self._below(Aside, "aside")

    @contextmanager
    def _below(self, kind: type["Scope"], name: str) -> Iterator["Scope"]:
        with self._child(working=True):
            try:
                yield kind(self._run, f"{self.path}/{name}", self._clocks)
            finally:
                if self._children > 1:  # the others may all be waiting, while this one's successor has yet to start
                    self._run.linger()

    @contextmanager
    def _child(self, *, working: bool) -> Iterator[None]:
        """A scope with children only waits for them, so it is they who count as working."""
        self._count(child=1, working=1 if working else 0)
        try:
            yield
        finally:
            self._count(child=-1, working=-1 if working else 0)

    def _count(self, child: int, working: int) -> None:
        if not self._children:
            working -= 1
        self._children += child
        if not self._children:
            working += 1
        for clock in self._clocks:
            clock.count(working)
        self._run.working += working
        self._run.review_status()

    def emit(self, event: Event) -> None:
        if self._answers and isinstance(event, TextDelta):
            return self._run.root.emit(TextDelta(event.message_id + SPOKEN, event.text))
        if self._answers and isinstance(event, MessageDropped):
            self._run.drop_unfinished()
        return self._run.emit(self.path, event)

    def share(self, state: Any) -> None:
        self.frontend.state = plain(state)
        self._run.save_frontend()
        self.emit(StateChanged(self.frontend.state))

    def recall(self, name: str, input: Any = None) -> Any:
        return self._run.journal.recall(f"{self.path}#{name}", input)

    def record(self, name: str, value: Any, input: Any = None) -> None:
        self._run.journal.record(f"{self.path}#{name}", value, input)
        self._run.stalls = 0

    def count(self, input: Any) -> int:
        return self._run.journal.count(input)

    async def commit(self) -> None:
        await self._run.log.commit()

    @cached_property
    def transcript(self) -> list[Message]:
        entries = takewhile(bool, (self.recall(f"message.{position}") for position in count()))
        return [Message.from_journal(entry) for entry in entries]

    @property
    def chat(self) -> list[Message]:
        return self._run.chat.branch

    async def release(self, message: Message) -> Message:
        return await self._run.outlet.release(self, message)

    def _censored(self, message: Message) -> Message:
        return self._run.outlet.censor(self.path, message)

    def append(self, message: Message) -> None:
        message = self._censored(message)
        self.record(f"message.{len(self.transcript)}", message.to_journal())
        self.transcript.append(message)
        if self._answers and message.role == "assistant" and message.text:
            self._run.root.append(Message.assistant(message.text, message.id + SPOKEN))

    def take_steering(self) -> bool:
        return False


class Aside(Scope):
    def __init__(self, run: "LoadedRun", path: str, clocks: tuple[Clock, ...]) -> None:
        super().__init__(run, path, clocks)
        self.guardrails, self._records = UNGUARDED, dict[str, Any]()

    def _censored(self, message: Message) -> Message:
        return message

    def branch(self, name: str) -> AbstractContextManager[Scope]:
        return self._below(Aside, name)

    def emit(self, event: Event) -> None:
        if isinstance(event, ToolCall | ToolResult):
            self._run.log.stage(*self._run.witness.writes_for(event))

    def recall(self, name: str, input: Any = None) -> Any:
        return self._records.get(name)

    def record(self, name: str, value: Any, input: Any = None) -> None:
        self._records[name] = value


class RootScope(Scope):
    """The run's first step, whose transcript is the chat."""

    @property
    def transcript(self) -> list[Message]:
        return self.chat

    def append(self, message: Message) -> None:
        self._run.append(self._censored(message))

    def take_steering(self) -> bool:
        return self._run.admit_messages()
