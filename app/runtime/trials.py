"""A run that is only looked at: it has no memory, nothing in it is approved, and its chat is not kept."""

import asyncio
from contextlib import aclosing
from typing import Any

from pydantic import BaseModel

from app.catalog.catalog import PINNED, Catalog
from app.core import events
from app.core.encoding import Json, as_text
from app.core.errors import Invalid, Unavailable
from app.core.events import Problem, Usage
from app.core.identity import Identity
from app.core.messages import Message
from app.core.questions import Decision
from app.core.run import Frontend
from app.runtime.admission import RunRequest, Ticket
from app.runtime.approvals import Answer
from app.runtime.runtime import Runtime

DENIAL = Decision("deny", feedback="This is a trial, in which nothing is approved.")


class Trial(BaseModel):
    output: Any
    error: Problem | None
    calls: list[Json]
    """Each is `{tool, arguments, status, result}`, in the order in which they were made, at any depth."""
    usage: Usage
    dollars: float | None


async def try_out(runtime: Runtime, by: Identity, agent: str, input: Any, instructions: str | None) -> Trial:
    catalog = None if instructions is None else _with_instructions(runtime, by.owner, agent, instructions)
    request = RunRequest(by=by, agent=agent, messages=[Message.user(as_text(input))], frontend=Frontend(person=None))
    calls, ending = await fleeting(runtime, request, catalog)
    return Trial(
        output=ending.output, error=ending.error, calls=calls, usage=ending.usage, dollars=ending.usage.dollars
    )


async def fleeting(
    runtime: Runtime, request: RunRequest, catalog: Catalog | None = None
) -> tuple[list[Json], events.RunFinished]:
    """The run's calls and its ending."""
    ticket = await runtime.submit(request, catalog)
    try:
        return await _followed(runtime, request.owner, ticket)
    finally:
        await asyncio.shield(runtime.discard(request.owner, ticket.chat_id))


def _with_instructions(runtime: Runtime, owner: str, agent: str, instructions: str) -> Catalog:
    catalog = runtime.library.catalog_of(owner)
    if agent not in catalog.agent_steps:
        raise Invalid(f"agent: '{agent[:100]}' is not one of narthex.yaml's agents that take instructions.")
    changed = catalog.config.agents[agent].model_copy(update={"instructions": instructions})
    config = catalog.config.model_copy(update={"agents": catalog.config.agents | {agent: changed}})
    return runtime.library.pinned(owner, config.model_dump_json(include=PINNED, exclude_defaults=True))


async def _followed(runtime: Runtime, owner: str, ticket: Ticket) -> tuple[list[Json], events.RunFinished]:
    calls: dict[str, Json] = {}
    async with aclosing(runtime.watch(owner, ticket)) as batches:
        async for batch in batches:
            for event in (logged.event for logged in batch):
                if isinstance(event, events.ToolCall):
                    calls[event.tool_call_id] = {"tool": event.tool, "arguments": event.arguments}
                elif isinstance(event, events.ToolResult) and event.tool_call_id in calls:
                    calls[event.tool_call_id] |= {"status": event.status, "result": event.content}
                elif isinstance(event, events.ApprovalRequired):
                    request = await runtime.approvals.find(owner, event.request_id)
                    await runtime.approvals.decide_all(None, [Answer(request, DENIAL)])
                elif isinstance(event, events.RunFinished):
                    return list(calls.values()), event
    raise Unavailable("The gateway is shutting down.")
