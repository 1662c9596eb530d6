"""The operators that call an agent or a tool, and those that shape the data between them."""

import re
from typing import Any

from pydantic_ai import StructuredDict

from app.core.encoding import Json, as_text
from app.core.errors import StepFailed
from app.core.roles import Role, cast
from app.core.run import Run
from app.core.spec import ModelName, ObjectSchema
from app.core.validation import mismatch
from app.flow.flow import Label, Part, PartMap, Parts, labelled, operator
from app.flow.operators import INPUT, parallel

FIELD = re.compile(r"\{(\{[\w.-]+\})\}|\{([\w-]+(?:\.[\w-]+)*|\.)\}")


@operator
async def ask(
    run: Run,
    input: Any,
    agent: Part,
    to: str = "",
    output_schema: ObjectSchema | None = None,
    model: ModelName | None = None,
    delegates: Parts | None = None,
) -> Any:
    """An agent with a job to do here, a form for its answer, another model, or steps to use as tools."""
    tools = [await run.directory.as_tool(name, step) for name, step in labelled(delegates or []).items()]
    role = Role(to, output_schema and StructuredDict(output_schema, validate=True), None, model, tools)
    output = await cast(agent, role)(run, input)
    if problem := output_schema and mismatch(output_schema, output):  # only an agent was held to it
        raise StepFailed(f"'{run.path}' has an output that is not valid: output{problem}")
    return output


@operator
async def tool(run: Run, input: Any, name: str, arguments: Json | None = None) -> Any:
    """One call, with no model. Its arguments are these, and the fields of the input that the tool has a use for."""
    return await run.directory.tool(name, arguments or {})(run, input)


@operator
async def add(run: Run, input: Any, steps: PartMap) -> Json:
    """Like `parallel`, but the input's fields are kept."""
    return fields_of(input) | dict(await parallel.function(run, input, steps))


@operator
async def pick(run: Run, input: Any, paths: str | dict[Label, str]) -> Any:
    """One part of the input, or an object made of several."""
    return (
        value_at(input, paths)
        if isinstance(paths, str)
        else {key: value_at(input, path) for key, path in paths.items()}
    )


@operator
async def fill(run: Run, input: Any, text: str) -> str:
    """The text, with each `{path}` in it replaced by that part of the input. `{{this}}` gives `{this}`."""
    return FIELD.sub(lambda field: field[1] or as_text(value_at(input, field[2])), text)


@operator
async def join(run: Run, items: Any, separator: str) -> str:
    """A list as one text."""
    return separator.join(map(as_text, items if isinstance(items, list) else [items]))


def fields_of(value: Any) -> Json:
    return value if isinstance(value, dict) else {INPUT: value}


def paths_in(text: str) -> list[str]:
    return [path for _, path in FIELD.findall(text) if path]


def keys_of(path: str) -> list[str]:
    return [key for key in path.split(".") if key]


def value_at(value: Any, path: str) -> Any:
    try:
        for key in keys_of(path):
            value = value[int(key) if isinstance(value, list) else key]
    except (LookupError, TypeError, ValueError):
        raise StepFailed(f"There is no '{path}' in the input of a step that needs it.") from None
    return value
