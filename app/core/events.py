"""The closed set of things that happen in a run. Protocols only translate these."""

from collections.abc import Container, Sequence
from dataclasses import dataclass, field
from typing import Annotated, Any, Literal, NamedTuple

from pydantic import Discriminator

from app.core.encoding import Json
from app.core.errors import Invalid
from app.core.messages import ToolStatus
from app.core.questions import Kind, Verdict

FRAME_SECONDS = 0.045  # deltas that come faster than this are merged

Ending = Literal["completed", "failed", "cancelled"]
Status = Literal["queued", "running", "waiting"] | Ending
LIVE: tuple[Status, ...] = ("queued", "running", "waiting")
ENDINGS: tuple[Ending, ...] = ("completed", "failed", "cancelled")


@dataclass
class Usage:
    model_calls: int = 0
    input_tokens: int = 0
    output_tokens: int = 0
    seconds: float = 0
    dollars: float | None = None
    """For the calls whose price is known."""

    def add(self, other: "Usage") -> None:
        self.model_calls += other.model_calls
        self.input_tokens += other.input_tokens
        self.output_tokens += other.output_tokens
        if other.dollars is not None:
            self.dollars = round((self.dollars or 0) + other.dollars, 10)


@dataclass(frozen=True)
class Problem:
    code: str
    detail: str


@dataclass
class RunStarted:
    """The message is stored."""

    status: Status
    type: Literal["run_started"] = "run_started"


@dataclass
class RunResumed:
    """The run goes on after a restart. Drop any unfinished message."""

    type: Literal["run_resumed"] = "run_resumed"


@dataclass
class RunWaiting:
    """Nothing can advance until one of these requests is answered."""

    request_ids: list[str]
    type: Literal["run_waiting"] = "run_waiting"


@dataclass
class RunFinished:
    status: Ending
    output: Any = None
    error: Problem | None = None
    usage: Usage = field(default_factory=Usage)
    type: Literal["run_finished"] = "run_finished"


@dataclass
class StepStarted:
    type: Literal["step_started"] = "step_started"


@dataclass
class StepFinished:
    status: Ending
    type: Literal["step_finished"] = "step_finished"


@dataclass
class AgentStarted:
    """This step is an agent's work for another step."""

    agent: str
    type: Literal["agent_started"] = "agent_started"


@dataclass(frozen=True)
class PlannedTask:
    id: str
    title: str
    after: Sequence[str] = ()
    files: Sequence[str] = ()


@dataclass
class Planned:
    """Each task will be the step of its id, directly below this one."""

    tasks: list[PlannedTask]
    type: Literal["planned"] = "planned"


@dataclass
class TextDelta:
    message_id: str
    text: str
    type: Literal["text_delta"] = "text_delta"


@dataclass
class ThinkingDelta:
    message_id: str
    text: str
    type: Literal["thinking_delta"] = "thinking_delta"


@dataclass
class ToolCallDelta:
    """A piece of a call's arguments."""

    message_id: str
    text: str
    tool_call_id: str
    tool: str
    type: Literal["tool_call_delta"] = "tool_call_delta"


@dataclass
class MessageDropped:
    """The model's response broke off or was refused, and what was streamed of it is void."""

    message_id: str
    type: Literal["message_dropped"] = "message_dropped"


@dataclass
class ToolCall:
    message_id: str
    tool_call_id: str
    tool: str
    arguments: Json
    type: Literal["tool_call"] = "tool_call"


@dataclass
class ToolResult:
    message_id: str
    tool_call_id: str
    tool: str
    status: ToolStatus
    content: str
    type: Literal["tool_result"] = "tool_result"


@dataclass
class ToolProgress:
    """How far a call has got or, with a `level`, a line of its server's log."""

    tool_call_id: str
    message: str | None
    progress: float | None = None
    total: float | None = None
    level: str | None = None
    type: Literal["tool_progress"] = "tool_progress"


@dataclass
class ApprovalRequired:
    request_id: str
    kind: Kind
    tool: str | None
    arguments: Json
    tool_call_id: str | None
    message: str
    schema: Json | None
    expires_at: float | None
    type: Literal["approval_required"] = "approval_required"


@dataclass
class ApprovalResolved:
    request_id: str
    decision: Verdict
    by: str | None = None
    arguments: Json | None = None
    """Those that the call is to run with, if they were edited."""
    type: Literal["approval_resolved"] = "approval_resolved"


@dataclass
class Warned:
    """A budget is running low, or a guardrail has seen something. The run goes on."""

    code: str
    detail: str
    rule: str | None = None
    stage: str | None = None
    action: str | None = None
    """These three are a guardrail's."""
    type: Literal["warning"] = "warning"


@dataclass
class StateChanged:
    state: Any
    type: Literal["state_changed"] = "state_changed"


Delta = TextDelta | ThinkingDelta | ToolCallDelta
Event = Annotated[
    RunStarted
    | RunResumed
    | RunWaiting
    | RunFinished
    | StepStarted
    | StepFinished
    | AgentStarted
    | Planned
    | Delta
    | MessageDropped
    | ToolCall
    | ToolProgress
    | ToolResult
    | ApprovalRequired
    | ApprovalResolved
    | Warned
    | StateChanged,
    Discriminator("type"),
]


class Position(NamedTuple):
    """A place in a run's log. Each load of a run is a new attempt, so an id that a crash lost is never reused."""

    attempt: int = 0
    number: int = 0

    def __str__(self) -> str:
        return f"{self.attempt}-{self.number}"

    @classmethod
    def parse(cls, text: str) -> "Position":
        attempt, _, number = text.partition("-")
        if not all(part.isdecimal() and len(part) < 10 for part in (attempt, number)):
            raise Invalid("Last-Event-ID: give the id of an event of this run, or leave the header out.")
        return cls(int(attempt), int(number))


class Logged(NamedTuple):
    position: Position
    step: str
    event: Event
    encoded: str
    """The event's JSON, with its step."""


def owner_of(step: str, among: Container[str]) -> str:
    """The nearest of these steps above this one, or "". A path also has parts that are tool calls."""
    while (step := step.rpartition("/")[0]) and step not in among:
        pass
    return step
