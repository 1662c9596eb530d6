"""An operator is an async function of a run, an input and its own parameters. Given those, it is a flow."""

import inspect
import re
from collections import Counter
from collections.abc import Awaitable, Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Annotated, Any, get_type_hints

from pydantic import AfterValidator, BaseModel, Field, PlainValidator, TypeAdapter, ValidationInfo, create_model
from pydantic_ai import Agent

from app.core.encoding import Json, plain
from app.core.errors import StepFailed
from app.core.roles import Role, cast
from app.core.run import Run, Step
from app.core.validation import mismatch
from app.flow.leaves import Code, Named, code

Place = tuple[str | int, ...]
Reader = Callable[[Any], Step]
"""Makes a step of what a file says."""


@dataclass(frozen=True, eq=False)
class Operator:
    function: Callable[..., Awaitable[Any]]
    check: Callable[..., None] | None = None
    """Gets the parameters by name, and raises a ValueError if they don't go together."""

    @property
    def name(self) -> str:
        return self.function.__name__

    @cached_property
    def keys(self) -> dict[str, str]:
        """The parameter for each key in YAML, where the first goes by the operator's own name."""
        first, *rest = list(inspect.signature(self.function).parameters)[2:]
        return {self.name: first} | {name: name for name in rest}

    @cached_property
    def _model(self) -> type[BaseModel]:
        hints, parameters = (
            get_type_hints(self.function, include_extras=True),
            inspect.signature(self.function).parameters,
        )
        defaults = {name: ... if given.default is given.empty else given.default for name, given in parameters.items()}
        fields: Json = {key: (hints.get(name, Any), defaults[name]) for key, name in self.keys.items()}
        return create_model(self.name, __config__={"extra": "forbid"}, **fields)

    def __call__(self, first: Any, **more: Any) -> "Flow":
        return self.read({self.name: first, **more}, None)

    def read(self, written: Mapping[str, Any], reader: Reader | None) -> "Flow":
        flow = Flow(self, dict(self._model.model_validate(written, context=reader)))
        if self.check:
            self.check(**flow.parameters)
        return flow


def checked_by(check: Callable[..., None]) -> Callable[[Callable[..., Awaitable[Any]]], Operator]:
    return lambda function: Operator(function, check)


operator = Operator


@dataclass(frozen=True, eq=False)
class Flow:
    operator: Operator
    written: Json
    """The arguments, by their keys in YAML."""
    name: str | None = None
    description: str = ""
    input: Json | None = None
    output: Json | None = None

    @property
    def first(self) -> Any:
        return self.written[self.operator.name]

    @cached_property
    def parameters(self) -> Json:
        return {self.operator.keys[key]: value for key, value in self.written.items()}

    @property
    def label(self) -> str:
        if not self.name and self.operator.name == "add" and len(self.first) <= 3:
            return "-".join(["add", *self.first])
        if self.name or self.operator.name not in ("ask", "step", "tool"):
            return self.name or self.operator.name
        return self.first if isinstance(self.first, str) else label_of(self.first)

    def described(self, **fields: Any) -> "Flow":
        """With a `name` for its step, a `description`, or the JSON Schema of its `input` or `output`."""
        return replace(self, **fields)

    def cast(self, role: Role) -> Step:
        """One that only wraps an agent passes the role on."""
        if self.operator.name not in ("ask", "step"):
            return self
        overruled = {"output_schema": None} if role.output and "output_schema" in self.written else {}
        return replace(self, written=self.written | overruled | {self.operator.name: cast(self.first, role)})

    def parts(self) -> Iterator[tuple[Place, Step]]:
        for key, value in self.written.items():
            yield from _steps_in(value, (key,))

    async def __call__(self, run: Run, input: Any) -> Any:
        self._check("input", self.input, input)
        output = await self.operator.function(run, input, **self.parameters)
        self._check("output", self.output, output)
        return output

    def _check(self, what: str, schema: Json | None, value: Any) -> None:
        if problem := schema and mismatch(schema, plain(value)):
            raise StepFailed(f"'{self.label}' has an {what} that is not valid: {what}{problem}")


def _steps_in(value: Any, place: Place) -> Iterator[tuple[Place, Step]]:
    if isinstance(value, Flow | Named | Code):
        yield place, value
    elif isinstance(value, list | dict):
        for key, item in value.items() if isinstance(value, dict) else enumerate(value):
            yield from _steps_in(item, (*place, key))


def as_step(thing: Any) -> Step:
    if isinstance(thing, Flow | Named | Code):
        return thing
    return Named(thing) if isinstance(thing, str | Agent) else code(thing)


def label_of(step: Step) -> str:
    return re.sub(r"[^\w-]+", "_", getattr(step, "label", "")).strip("_") or "step"


def labelled(steps: Sequence[Step] | Mapping[str, Step]) -> dict[str, Step]:
    """Each under a name of its own: `writer`, `critic`, `writer-2`."""
    if isinstance(steps, Mapping):
        return dict(steps)
    named, seen = dict[str, Step](), Counter[str]()
    for step in steps:
        name = label = label_of(step)
        while name in named:
            seen[label] += 1
            name = f"{label}-{seen[label] + 1}"
        named[name] = step
    return named


def _part(value: Any, info: ValidationInfo) -> Step:
    reader: Reader = info.context or as_step
    return reader(value)


def _parts(value: Any, info: ValidationInfo) -> Any:
    return (_BY_NAME if isinstance(value, dict) else _IN_ORDER).validate_python(value, context=info.context)


def _label(text: str) -> str:
    if not re.fullmatch(r"[\w-]{1,64}", text):
        raise ValueError("use up to 64 letters, digits, '_' and '-'")
    return text


Label = Annotated[str, AfterValidator(_label)]
Count = Annotated[int, Field(ge=1, le=1000)]
Part = Annotated[Step, PlainValidator(_part)]
"""A parameter that is a step."""
PartList = Annotated[list[Part], Field(min_length=1)]
PartMap = Annotated[dict[Label, Part], Field(min_length=1)]
Parts = Annotated[list[Step] | dict[str, Step], PlainValidator(_parts)]
_IN_ORDER: TypeAdapter[Any] = TypeAdapter(PartList, config={"defer_build": True})
_BY_NAME: TypeAdapter[Any] = TypeAdapter(PartMap, config={"defer_build": True})
