"""What a step sees of its run."""

from collections.abc import Awaitable, Callable, Mapping, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass, field
from typing import Any, Protocol

from pydantic import BaseModel, PositiveFloat, PositiveInt
from pydantic_ai.models import Model
from pydantic_ai.usage import RequestUsage

from app.core.encoding import Json
from app.core.events import Event, Usage
from app.core.messages import Message
from app.core.questions import Decision, Question

REMOTE_WORK = "remote work"
"""The input under which a step records the `{agent, id}` of work elsewhere, to be stopped if the run ends early."""


class Limits(BaseModel, extra="forbid", frozen=True):
    """What one run may use, over all of its steps."""

    model_calls: PositiveInt = 200
    tokens: PositiveInt = 20_000_000
    seconds: PositiveFloat = 3600
    repeated_calls: PositiveInt = 20
    tool_result_characters: PositiveInt = 50_000
    approval_seconds: PositiveFloat | None = None


@dataclass
class Frontend:
    """What the client brought to the run: tools that it runs itself, context, and state that both may change."""

    tools: list[Json] = field(default_factory=list)
    context: list[Json] = field(default_factory=list)
    state: Any = None
    person: str | None = ""
    """Whose memories apply: the owner's, those of one of the people who share its key, or none."""
    by_agent: bool = False
    """The run was started with an agent's key."""


class Run(Protocol):
    """A run, seen from one step path.

    The methods that are not `async` stage their writes. Writes staged with no `await` between them are
    committed together, and always before anything that is staged later.
    """

    @property
    def id(self) -> str: ...
    @property
    def owner(self) -> str: ...
    @property
    def chat_id(self) -> str: ...
    @property
    def path(self) -> str: ...
    @property
    def limits(self) -> Limits: ...
    @property
    def usage(self) -> Usage: ...
    @property
    def frontend(self) -> Frontend: ...

    @property
    def by_agent(self) -> bool: ...

    @property
    def guardrails(self) -> Any:
        """The `Guardrails`."""

    @property
    def restored(self) -> bool:
        """It came out of a backup, so it may have done more than its journal says."""

    async def release(self, message: Message) -> Message:
        """Have any step that guards the output judge an answer, before it is appended."""

    async def reserve(self, model: Model, tokens: int) -> "Charge":
        """Count a model call of about so many tokens against the limits and budgets."""

    @property
    def directory(self) -> "Directory": ...

    async def call(
        self, name: str, step: "Step", input: Any, *, answers: bool = False, seconds: float | None = None
    ) -> Any:
        """Run a step and journal its output as JSON. On replay, give that output without running it.

        A step that `answers` for this one streams its text in this one's place. It fails after so many `seconds`,
        not counting those in which it only waits for a person.
        """

    async def ask(self, name: str, question: Question, *, in_flight: bool = False) -> Decision:
        """Wait for a decision, or give the one already made. `in_flight` asks for a call that no replay can rejoin."""

    def emit(self, event: Event) -> None: ...

    def share(self, state: Any) -> None:
        """Replace the state that is shared with the client."""

    def branch(self, name: str) -> AbstractContextManager["Run"]:
        """The run at a path below this one, for work that keeps its own journal."""

    def aside(self) -> AbstractContextManager["Run"]:
        """The run, for work on what isn't its own to keep. None of it is logged, and a replay does it again."""

    def recall(self, name: str, input: Any = None) -> Any:
        """What was recorded under this name, or None. The run fails if it was recorded for another input."""

    def record(self, name: str, value: Any, input: Any = None) -> None: ...

    def count(self, input: Any) -> int:
        """How many records the whole run has for this input."""

    def asked(self, name: str) -> Question | None: ...

    async def commit(self) -> None: ...

    @property
    def transcript(self) -> Sequence[Message]:
        """This step's conversation. The root step's is the chat."""

    @property
    def chat(self) -> Sequence[Message]:
        """The root step's transcript, whose user messages are the only ones that a person wrote."""

    def append(self, message: Message) -> None: ...

    def take_steering(self) -> bool:
        """Append the messages that arrived since the step began, and say whether there were any."""

    @property
    def effects(self) -> "Effects": ...


Charge = Callable[[RequestUsage], None]
"""To be given what a model call has used, however it has ended."""

Step = Callable[[Run, Any], Awaitable[Any]]


class Directory(Protocol):
    """What a step can find by name."""

    async def find(self, reference: Any) -> Step:
        """An agent, flow or specialist by its name, or the step for a pydantic-ai `Agent`."""

    def tool(self, name: str, arguments: Json) -> Step:
        """A step that calls the tool, under the rules. Its input gives any further arguments."""

    async def as_tool(self, name: str, step: Step) -> Any:
        """The tool with which an agent calls the step."""

    def redact(self, text: str) -> str:
        """With the gateway's secrets masked."""

    async def tools(self, globs: Sequence[str], purpose: str) -> list[Json]:
        """The definitions of the tools that match or, of too many, those that best fit the purpose."""

    async def introduce(self, steps: Mapping[str, Step]) -> dict[str, str]:
        """What each is for, leaving out specialists that lack their tools. Given none, all that are on offer."""

    @property
    def documents(self) -> Any:
        """The `Documents`."""

    @property
    def knowledge(self) -> Any:
        """The `Knowledge`."""

    @property
    def models(self) -> Sequence[str | None]:
        """The front agent's, and then its fallbacks."""


class Effects(Protocol):
    """The chat's record of side effects: those begun, those allowed in advance, and their long results."""

    async def begin(self, path: str, tool: str, arguments: Json, allowed_by: str) -> None:
        """Commit the intent to make the call at `path`."""

    def settle(self, path: str) -> None:
        """The call has a definite outcome, or never left."""

    def give_up(self, path: str) -> None:
        """The outcome of the call, and of any below it, will never be known."""

    def unsettled(self, path: str, *, or_below: bool = False) -> bool:
        """Whether the call began and has no definite outcome."""

    def in_doubt(self, tool: str, arguments: Json) -> bool:
        """Whether this call would repeat one whose outcome is unknown."""

    async def granted(self, tool: str, fingerprint: str) -> str | None:
        """The id of a grant that covers it."""

    def keep_output(self, text: str) -> str:
        """Store a long result with the chat, and give its id."""

    async def read_output(self, id: str, offset: int, length: int) -> str | None: ...
