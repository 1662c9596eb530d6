"""What a run's first step is given, and the refusal of a run that could only fail."""

import re
from collections.abc import Iterator
from functools import partial
from typing import Any

from pydantic_core import from_json

from app.agents.attachments import take_in
from app.agents.builtins import frontend_tools
from app.agents.offer import MOST_OF_A_CLIENT
from app.agents.specialists import Consultation
from app.agents.step import AgentStep
from app.catalog.catalog import Catalog
from app.core.encoding import Json, dumps
from app.core.errors import Invalid
from app.core.messages import Message
from app.core.run import Frontend, Run, Step
from app.core.validation import Lenient, mismatch
from app.flow.flow import Flow
from app.flow.leaves import Named
from app.flow.schemas import allows
from app.tools.tool import OWN_PREFIX

VALUE = "narthex_input"
"""In a message's notes: the input itself, where the message is only its text."""
OPTIONAL = ("specialists", "fallbacks", "cases", "otherwise")


async def begin(catalog: Catalog, name: str, run: Run, asked: Message) -> Any:
    built = await catalog.built(name)
    input = _input(name, built.signature.takes, asked)
    if asked.files and catalog.flow_named(name):
        heard = await run.call("(attachments)", partial(take_in, catalog.documents), None)
        input = "\n".join(filter(None, [input, *heard])) if isinstance(input, str) else input
    return await built.step(run, input)


def _input(name: str, takes: Json, asked: Message) -> Any:
    """A step that takes no text is sent JSON."""
    if VALUE in asked.notes:
        return asked.notes[VALUE]
    try:
        return asked.text if allows(takes, "string") else from_json(asked.text.strip().removeprefix("\ufeff"))
    except ValueError:
        raise Invalid(f"'{name}' takes JSON that fits this schema: {dumps(takes)[:1000]}") from None


async def check(catalog: Catalog, name: str, frontend: Frontend, asked: Message) -> None:
    step = await catalog.acting(name)
    try:
        dumps(frontend)
    except ValueError:
        raise Invalid("tools, state: they are nested too deeply to be stored.") from None
    if isinstance(step, AgentStep):
        await catalog.services.models.get(step.models[0])
        return await _check_tools(catalog, step, frontend)
    takes = (await catalog.built(name)).signature.takes
    if problem := mismatch(takes, _input(name, takes, asked), Lenient):
        raise Invalid(f"'{name}' can't take this message: input{problem}")
    return await check_needs(catalog, step)


async def check_needs(catalog: Catalog, flow: Step) -> None:
    for needed in list(_needed_by(catalog, flow, set())):
        if isinstance(specialist := await catalog.find(needed), Consultation):
            await catalog.services.roster.find(specialist.label)


def _needed_by(catalog: Catalog, step: Step | None, seen: set[str]) -> Iterator[str]:
    if isinstance(step, Named) and isinstance(name := step.reference, str) and name not in seen:
        seen.add(name)
        yield name
        yield from _needed_by(catalog, catalog.flow_named(name), seen)
    elif isinstance(step, Flow):
        for place, part in step.parts():
            yield from (
                () if place[0] in OPTIONAL or (place[0] == "handoff" and place[1]) else _needed_by(catalog, part, seen)
            )


async def _check_tools(catalog: Catalog, step: AgentStep, frontend: Frontend) -> None:
    if not frontend.tools:
        return
    await catalog.services.toolbox.ready()
    if step.kit().searches and len(frontend.tools) > MOST_OF_A_CLIENT:
        raise Invalid(f"tools: send at most {MOST_OF_A_CLIENT}, as this agent has many of its own.")
    taken = set()
    for position, tool in enumerate(declared["name"] for declared in frontend.tools):
        if not re.fullmatch(r"[a-zA-Z0-9_-]{1,64}", tool):
            raise Invalid(f"tools.{position}.name: use up to 64 letters, digits, '_' and '-'.")
        if tool in taken or tool in step.kit().usable or tool.startswith(f"{OWN_PREFIX}_"):
            raise Invalid(f"tools.{position}.name: there is already a tool '{tool}'. Choose another name.")
        taken.add(tool)
    frontend_tools(frontend)
