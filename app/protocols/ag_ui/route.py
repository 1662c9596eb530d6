"""/ag-ui"""

from collections.abc import AsyncIterator, Iterable
from contextlib import aclosing
from dataclasses import replace

from fastapi import APIRouter
from sse_starlette import EventSourceResponse

from app.api.common import Caller, IdempotencyKey, Identified, event_stream, example
from app.catalog.specs import FRONT_AGENT
from app.core.encoding import Json, dumps, plain
from app.core.errors import Invalid, NotFound, Unavailable
from app.core.events import Problem
from app.core.messages import Message
from app.protocols.ag_ui.incoming import Input, resumed, returned
from app.protocols.ag_ui.outgoing import Translator
from app.protocols.following import follow
from app.runtime.admission import RunRequest, Ticket
from app.runtime.approvals import Answer

router = APIRouter(tags=["ag-ui"])

EVENTS = example('data: {"type":"RUN_STARTED","threadId":"trip","runId":"r1"}\n\n', "text/event-stream")
STOPPING = Problem(
    Unavailable.code, "The gateway is restarting. The run will go on: send this input again to rejoin it."
)


@router.post("/ag-ui", response_class=EventSourceResponse, responses=EVENTS)
async def ag_ui(
    caller: Caller, input: Input, agent: str = FRONT_AGENT, idempotency_key: IdempotencyKey = None
) -> EventSourceResponse:
    """Run an agent over AG-UI 1.0. The thread id is the chat id, and an interrupt's id is its request id."""
    exchange = Exchange(caller, input)
    said = input.said()
    request = RunRequest(
        by=caller.identity,
        chat_id=input.thread_id,
        agent=agent,
        messages=said,
        seen=[message.id for message in input.messages],
        replaces=input.forwarded("replaces"),
        frontend=input.frontend(),
        hanging_up_stops=True,
        idempotency_key=idempotency_key,
        attempt_id=input.run_id,
    )
    try:
        answers = await exchange.answers(strict=not said)
    except (Invalid, NotFound) as error:  # the specification wants these in the stream
        return event_stream(caller.runtime, exchange.refuse(Problem(error.code, str(error))))
    if input.resume or any(not answer.request.decision for answer in answers) or (answers and not said):
        ticket: Ticket | None = await exchange.resume(answers, request)
    else:
        ticket = await (caller.runtime.submit(request) if said else exchange.live_run())
    return event_stream(caller.runtime, exchange.stream(ticket))


class Exchange:
    def __init__(self, caller: Identified, input: Input) -> None:
        self._caller, self._runtime, self._owner = caller, caller.runtime, caller.owner
        self._input, self._translator = input, Translator(input)

    async def answers(self, strict: bool) -> list[Answer]:
        """The client's decisions and tool results. Only those to requests of ours, in this thread, count."""
        approvals, thread, answers = self._runtime.approvals, self._input.thread_id, []
        for entry in self._input.resume or ():
            request = await approvals.find(self._owner, plain(entry.interrupt_id))
            if request.chat_id != thread or request.question.kind == "frontend":
                raise NotFound(f"resume: this thread has no interrupt '{request.id}'.")
            answers.append(resumed(request, entry))
        results = self._input.results()
        for call_id, message in results.items():
            if found := await approvals.frontend_call(self._owner, thread, plain(call_id)):
                answers.append(returned(found, message))
        if strict and results and not answers:
            raise Invalid("messages: the tool result answers no call that this server made to a frontend tool.")
        for answer in answers:
            answer.check(self._caller.identity)
        return answers

    async def resume(self, answers: list[Answer], request: RunRequest) -> Ticket:
        ticket = Ticket.resuming(answer.request for answer in answers)
        stored = {message.id: message for message in await self._messages()}
        if new := [m for m in request.messages if m.id not in stored or m.fingerprint != stored[m.id].fingerprint]:
            # Stored first, so that the model sees it together with the answers.
            open_still = any(not answer.request.decision for answer in answers)
            joined = await self._runtime.submit(replace(request, messages=new, on_busy="steer" if open_still else None))
            ticket = ticket if joined.run_id == ticket.run_id else joined
        await self._caller.decide(answers, request.frontend)
        return ticket

    async def live_run(self) -> Ticket | None:
        """With nothing new, a client is asking how the thread stands."""
        try:
            async with self._runtime.chat(self._owner, self._input.thread_id) as chat:
                return Ticket(chat.front, chat.id) if chat.front else None
        except NotFound:
            raise Invalid("messages: a new thread must end in a user message.") from None

    async def _messages(self) -> list[Message]:
        try:
            async with self._runtime.chat(self._owner, self._input.thread_id) as chat:
                return chat.shown
        except NotFound:  # deleted meanwhile
            return []

    async def refuse(self, problem: Problem) -> AsyncIterator[bytes]:
        yield _frames([self._translator.start(), *self._translator.fail(problem)])

    async def stream(self, ticket: Ticket | None) -> AsyncIterator[bytes]:
        translator = self._translator
        out = [translator.start()]
        if not ticket or not self._input.messages:
            out += translator.snapshot(await self._messages())
        if not ticket:
            yield _frames([*out, *translator.finish({"type": "success"})])
            return
        outline = await self._runtime.outline(ticket.run_id) if ticket.after.attempt else []
        yield _frames(
            [*out, *translator.join(ticket.run_id, [seen for seen in outline if seen.position <= ticket.after])]
        )
        try:
            async with aclosing(follow(self._caller, ticket)) as batches:
                async for batch in batches:
                    out = []
                    for logged in batch.events:
                        if translator.needs_snapshot(logged):
                            out += translator.snapshot(await self._messages())
                        out += translator.translate(logged)
                    if batch.waiting:
                        yield _frames([*out, *translator.pause(batch.waiting)])
                        return
                    if out:
                        yield _frames(out)
        except Unavailable:
            yield _frames(translator.fail(STOPPING))


def _frames(events: Iterable[Json]) -> bytes:
    return "".join(f"data: {dumps(event)}\n\n" for event in events).encode()
