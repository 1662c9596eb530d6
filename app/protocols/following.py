"""Reads a run as a protocol needs it: its events, where it stands still, and how it ends."""

import asyncio
from collections.abc import AsyncGenerator, Awaitable, Callable
from contextlib import aclosing
from typing import NamedTuple

from app.api.common import Identified
from app.core import events
from app.core.errors import Unavailable
from app.core.events import Event, Logged, RunFinished, RunWaiting, TextDelta
from app.core.tasks import task_group
from app.runtime.admission import Ticket
from app.runtime.requests import Request

BROKE_OFF = "\n\n[That answer broke off.]\n\n"


class Batch(NamedTuple):
    events: list[Logged]
    waiting: list[Request]
    """The requests on which the run now stands still, if it does."""
    ending: RunFinished | None


async def follow(caller: Identified, ticket: Ticket) -> AsyncGenerator[Batch]:
    async with aclosing(caller.runtime.watch(caller.owner, ticket)) as batches:
        async for batch in batches:
            if isinstance(last := batch[-1].event, RunFinished):
                yield Batch(batch, [], last)
                return
            pause = next((logged.event for logged in reversed(batch) if isinstance(logged.event, RunWaiting)), None)
            yield Batch(batch, await caller.runtime.approvals.blocking(ticket.run_id, pause) if pause else [], None)
    raise Unavailable(f"The gateway is restarting. Run {ticket.run_id} will go on, so rejoin it in a moment.")


async def settled(caller: Identified, ticket: Ticket) -> Batch:
    """Wait until the run pauses or ends."""
    async with aclosing(follow(caller, ticket)) as batches:
        while not ((batch := await anext(batches)).waiting or batch.ending):
            pass
    return batch


async def converse(
    caller: Identified,
    ticket: Ticket,
    show: Callable[[Batch], Awaitable[None]],
    ask: Callable[[Request], Awaitable[None]],
) -> RunFinished:
    """For a client that can be asked in mid-run. Asking is cancelled if the request is decided elsewhere."""
    asking: dict[str, asyncio.Task[None]] = {}

    async def ask_if_open(request_id: str) -> None:
        if not (request := await caller.runtime.approvals.find(caller.owner, request_id)).decision:
            await ask(request)

    async with task_group() as group, aclosing(follow(caller, ticket)) as batches:
        async for batch in batches:
            await show(batch)
            happened = [logged.event for logged in batch.events]
            opened = [event.request_id for event in happened if isinstance(event, events.ApprovalRequired)]
            for id in (*opened, *(request.id for request in batch.waiting)):
                asking[id] = asking.get(id) or group.create_task(ask_if_open(id))
            for event in happened:
                if isinstance(event, events.ApprovalResolved) and event.request_id in asking:
                    asking[event.request_id].cancel()
    assert batch.ending
    return batch.ending


class Spoken:
    """What the run's first step says, for a client that can't take back what it has shown."""

    def __init__(self) -> None:
        self._unfinished: str | None = None

    def __call__(self, logged: Logged) -> Event | None:
        event = logged.event
        if "/" in logged.step:
            return None if isinstance(event, events.Delta | events.MessageDropped) else event
        if isinstance(event, TextDelta | events.ToolCall):
            self._unfinished = event.message_id if isinstance(event, TextDelta) else None
        elif isinstance(event, events.MessageDropped | events.RunResumed) and self._unfinished:
            event, self._unfinished = TextDelta(self._unfinished, BROKE_OFF), None
        return event
