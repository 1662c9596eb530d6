"""A tool that the gateway provides, and one invocation of it."""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Literal, NamedTuple

from pydantic_ai import ModelMessage, ModelResponse, ToolDefinition

from app.core.calls import Call
from app.core.encoding import Json, digest, dumps
from app.core.messages import Message
from app.core.run import Run

OWN_PREFIX = "narthex"

Sampler = Callable[[Run, list[ModelMessage], int], Awaitable[ModelResponse]]
"""Asks the model on a tool's behalf, for at most so many tokens."""


class Hitch(Exception):
    """Another try might go better."""

    retries = 2

    def __init__(self, reason: object, retry_after: float = 0) -> None:
        super().__init__(reason)
        self.retry_after = retry_after


class NotSent(Hitch):
    """The call never reached the tool, or was turned away unread."""


class CallLost(Hitch):
    """The call left, and no answer came back."""


class TimedOut(CallLost):
    retries = 1


@dataclass
class InputNeeded(Exception):
    """The server ended the call to ask for something, and wants it made again with the answers."""

    result: Json


class Target(NamedTuple):
    """What is asked of a server: a tool or a prompt by name, or a resource by URI."""

    method: Literal["tools/call", "prompts/get", "resources/read"]
    name: str


class Change(NamedTuple):
    """News of a list or, with a URI, of one resource."""

    kind: Literal["tools", "prompts", "resources"]
    uri: str | None = None


@dataclass
class Relay:
    """Between a server and an MCP client that makes the call itself."""

    capabilities: Json
    """What the client can be asked for, besides a person's answer."""
    answer: Json | None = None
    """The server's `result` or `error`, as it was sent."""


@dataclass
class Invocation:
    call: Call
    run: Run
    """The run at the call's own path."""
    arguments: Json
    repeatable: bool
    longest_result: int
    use: Callable[[str, str, Json], Awaitable[Message]]
    """Call another of the agent's tools, through the same gate. It takes a label, the tool's name and arguments."""
    has_tool: Callable[[str], bool]
    relay: Relay | None = None
    in_script: bool = False
    allowed_by: str = "rule"

    async def begin(self) -> None:
        """Await this just before anything leaves."""
        if self.repeatable:
            await self.run.commit()
        else:
            await self.run.effects.begin(self.call.path, self.call.tool, self.arguments, self.allowed_by)

    def rest(self) -> None:
        """Nothing is in flight, and what left had no effect."""
        self.run.effects.settle(self.call.path)


@dataclass(frozen=True, eq=False)
class Tool:
    definition: ToolDefinition
    invoke: Callable[[Invocation], Awaitable[Any]] | None
    """None for a function of the user's own agent, which pydantic-ai calls."""
    read_only: bool = False
    server: str = ""
    own_name: str = ""
    origin: str = ""
    """A hash of the server's config."""
    sent: Json | None = None
    """As its server lists it."""
    tags: tuple[str, ...] = ()
    capabilities: tuple[str, ...] = ()
    """What the operator says that its server is for."""
    trusted: bool = False
    """Its results are the operator's words, which the model may obey."""
    fixable: bool = True
    """False if its work is that of other calls, which a repaired call would do again."""
    always_asks: bool = False
    on_request: bool = False
    """It is for flows, and an agent has it only by its very name."""
    shown_if: Callable[[Run], bool] | None = None
    aliases: tuple[str, ...] = ()
    narrow: Callable[["Tool", Run, Json], Awaitable["Tool"]] | None = None
    """Gives the tool as the rules must see it for these arguments. It may refuse them, and then nobody is asked."""

    @property
    def name(self) -> str:
        return self.definition.name

    @cached_property
    def names(self) -> set[str]:
        """What a glob may match: making a name legal must not take it out of a rule's reach."""
        return {self.name, f"{self.server}_{self.own_name}" if self.server else self.name, *self.aliases}

    @cached_property
    def fingerprint(self) -> str:
        return digest(self.origin, self.name, self.definition.description, self.definition.parameters_json_schema)

    @cached_property
    def size(self) -> int:
        return len(dumps([self.name, self.definition.description, self.definition.parameters_json_schema]))
