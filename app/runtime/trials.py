"""A run that is only looked at: it has no memory, nothing in it is approved, and its chat is not kept."""

import asyncio
from contextlib import aclosing, suppress
from typing import Any

import genai_prices
from pydantic import BaseModel

from app.catalog.catalog import PINNED, Catalog
from app.core import events
from app.core.encoding import Json, as_text
from app.core.errors import Conflict, Invalid, NotFound, Unavailable
from app.core.events import Problem, Usage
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


async def try_out(runtime: Runtime, owner: str, agent: str, input: Any, instructions: str | None) -> Trial:
    catalog = runtime.library.catalog if instructions is None else _with_instructions(runtime, agent, instructions)
    request = RunRequest(
        owner=owner, agent=agent, messages=[Message.user(as_text(input))], frontend=Frontend(person=None)
    )
    ticket = await runtime.submit(request, catalog)
    try:
        calls, ending = await _followed(runtime, owner, ticket)
    finally:
        await asyncio.shield(_discard(runtime, owner, ticket))
    dollars = await _price(catalog, agent, ending.usage)
    return Trial(output=ending.output, error=ending.error, calls=calls, usage=ending.usage, dollars=dollars)


def _with_instructions(runtime: Runtime, agent: str, instructions: str) -> Catalog:
    catalog = runtime.library.catalog
    if agent not in catalog.agent_steps:
        raise Invalid(f"agent: '{agent[:100]}' is not one of narthex.yaml's agents that take instructions.")
    changed = catalog.config.agents[agent].model_copy(update={"instructions": instructions})
    config = catalog.config.model_copy(update={"agents": catalog.config.agents | {agent: changed}})
    return runtime.library.pinned(config.model_dump_json(include=PINNED, exclude_defaults=True))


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
                    with suppress(Conflict):
                        await runtime.approvals.decide(
                            Answer(await runtime.approvals.find(owner, event.request_id), DENIAL)
                        )
                elif isinstance(event, events.RunFinished):
                    return list(calls.values()), event
    raise Unavailable("The gateway is shutting down.")


async def _discard(runtime: Runtime, owner: str, ticket: Ticket) -> None:
    with suppress(NotFound):
        async with runtime.chat(owner, ticket.chat_id) as chat:
            await runtime.delete(chat)


async def _price(catalog: Catalog, agent: str, usage: Usage) -> float | None:
    """At the list price of the agent's own model, if that is known."""
    model, tokens = (
        await catalog.model_of(agent),
        genai_prices.Usage(input_tokens=usage.input_tokens, output_tokens=usage.output_tokens),
    )
    with suppress(LookupError):
        return float((await asyncio.to_thread(genai_prices.calc_price, tokens, model.model_name)).total_price)
    return None
