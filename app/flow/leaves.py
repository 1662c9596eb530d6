"""Makes a step of whatever can be one: a name, an agent, a function, a graph or a runnable."""

import asyncio
import inspect
from collections.abc import Awaitable, Callable
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any, TypeVar

import anyio
from pydantic import TypeAdapter, ValidationError
from pydantic_ai import Agent
from pydantic_graph import Graph

from app.core.encoding import Json, dumps
from app.core.errors import StepFailed, describe
from app.core.roles import NO_ROLE, Role, cast
from app.core.run import Run
from app.flow.once import at_most_once
from app.flow.schemas import ANY, inlined

F = TypeVar("F")

READ_ONLY = "narthex_read_only"


def read_only(function: F) -> F:
    """Marks a function that has no side effect, so that it can be run again after a crash with nobody asked."""
    setattr(function, READ_ONLY, True)
    return function


@dataclass(frozen=True)
class Named:
    """It is looked up in the run, which has pinned its agents and flows."""

    reference: str | Agent[Any, Any]
    role: Role = NO_ROLE

    @property
    def label(self) -> str:
        return self.reference if isinstance(self.reference, str) else self.reference.name or "agent"

    def cast(self, role: Role) -> "Named":
        return replace(self, role=role if self.role is NO_ROLE else self.role.over(role))

    async def __call__(self, run: Run, input: Any) -> Any:
        return await cast(await run.directory.find(self.reference), self.role)(run, input)


@dataclass
class Typed:
    """An annotation. One that can't be a JSON Schema allows anything."""

    annotation: Any = Any

    @cached_property
    def _known(self) -> tuple[TypeAdapter[Any], Json]:
        with suppress(Exception):
            # In a list, since a model can't be given a config.
            adapter = TypeAdapter(list[self.annotation], config={"val_json_bytes": "base64"})  # type: ignore[name-defined]
            return adapter, inlined(adapter.json_schema())["items"]
        return TypeAdapter(Any), ANY

    @property
    def schema(self) -> Json:
        return self._known[1]

    def read(self, value: Any, what: str) -> Any:
        """A copy, as the annotation's type."""
        try:
            return self._known[0].validate_json(dumps([value]))[0]
        except ValidationError as error:
            problems = describe({**problem, "loc": problem["loc"][1:]} for problem in error.errors())
            raise StepFailed(f"{what} is not valid: {problems}") from None


@dataclass(frozen=True)
class Code:
    """A user's own code, with the types that it declares."""

    label: str
    work: Callable[[Run, Any], Awaitable[Any]]
    takes: Typed
    gives: Typed

    async def __call__(self, run: Run, input: Any) -> Any:
        # Each step gets a copy, since one that changed its input would change what others replay with.
        given = self.takes.read(input, f"The input of '{self.label}'")
        try:
            return await self.work(run, given)
        except (SystemExit, asyncio.CancelledError) as error:  # which would end the process, or a branch in silence
            if isinstance(error, asyncio.CancelledError) and (task := asyncio.current_task()) and task.cancelling():
                raise
            raise RuntimeError(f"'{self.label}' raised {error!r}") from error


def code(thing: Any) -> Code:
    work: Callable[[Any], Awaitable[Any]]
    label = getattr(thing, "__name__", None) or getattr(thing, "name", None) or type(thing).__name__
    if isinstance(thing, Graph):
        work, types = (lambda input: thing.run(inputs=input)), (Typed(thing.input_type), Typed(thing.output_type))
    elif hasattr(thing, "ainvoke"):
        work, types = partial(_invoke, thing), (Typed(), Typed())
    elif callable(thing) and (parameters := list((signature := inspect.signature(thing)).parameters.values())):
        gets_run = len(parameters) > 1 and (parameters[0].name == "run" or parameters[1].default is signature.empty)
        types = _typed(thing, parameters[gets_run].annotation), _typed(thing, signature.return_annotation)
        if gets_run:
            return Code(label, thing, *types)
        work = partial(_call, thing)
    else:
        raise ValueError("it must be a pydantic-ai Agent, `async (run, input)`, a function of one input, or a graph")
    if getattr(thing, READ_ONLY, False):
        return Code(label, lambda _, input: work(input), *types)
    return Code(label, partial(at_most_once, label, work), *types)


def _typed(function: Any, annotation: Any) -> Typed:
    with suppress(Exception):  # as when it names something that is imported only for type checking
        if annotation is not inspect.Signature.empty:
            return Typed(eval(annotation, function.__globals__) if isinstance(annotation, str) else annotation)
    return Typed()


async def _call(function: Callable[[Any], Any], input: Any) -> Any:
    result = function(input) if inspect.iscoroutinefunction(function) else await _in_a_thread(function, input)
    return await result if inspect.isawaitable(result) else result


async def _in_a_thread(function: Callable[[Any], Any], input: Any) -> Any:
    """Not one of asyncio's few, which the gateway needs. None can be stopped, so a side effect is waited for."""

    async def work() -> Any:
        try:
            return await anyio.to_thread.run_sync(
                function, input, abandon_on_cancel=True, limiter=anyio.CapacityLimiter(1)
            )
        except SystemExit as error:
            raise RuntimeError(f"it raised {error!r}") from error

    try:
        return await asyncio.shield(working := asyncio.create_task(work()))
    except asyncio.CancelledError:
        if not getattr(function, READ_ONLY, False):
            await asyncio.wait([working])
        raise


async def _invoke(runnable: Any, input: Any) -> Any:
    """A graph whose state is messages is given text as a user's message, and a message comes back as its text."""
    chats = isinstance(input, str) and "messages" in getattr(runnable, "channels", ())
    output = await runnable.ainvoke({"messages": [{"role": "user", "content": input}]} if chats else input)
    last = output["messages"][-1] if chats else output
    return str(last.text) if hasattr(last, "content") and hasattr(last, "text") else last
