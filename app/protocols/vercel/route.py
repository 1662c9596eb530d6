"""/api/chat"""

from collections.abc import AsyncIterator, Iterable, Mapping
from contextlib import aclosing, asynccontextmanager, suppress
from functools import partial

from pydantic_ai.ui.vercel_ai import response_types as ui
from pydantic_ai.ui.vercel_ai._event_stream import VERCEL_AI_DSP_HEADERS
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route, Router

from app.api.common import Identified, client_id, event_stream
from app.catalog.specs import FRONT_AGENT
from app.core.errors import Invalid, NarthexError, NotFound
from app.protocols.following import follow
from app.protocols.vercel.incoming import answer_to, has_result, parse, requests_in, said, tool_parts
from app.protocols.vercel.outgoing import Translator
from app.runtime.admission import RunRequest, Ticket

SDK_VERSION = 6  # the first with approvals


@asynccontextmanager
async def serve(caller: Identified) -> AsyncIterator[Router]:
    yield Router(
        [
            Route("/api/chat", partial(_post, caller), methods=["POST"]),
            Route("/api/chat/{id:path}/stream", partial(_reconnect, caller)),
        ]
    )


async def _post(caller: Identified, http: Request) -> Response:
    data, earlier = parse(await http.body())
    if data.messages and data.messages[-1].role == "assistant":
        if not (shown := await requests_in(caller, data)):
            raise Invalid("messages: the last one is the assistant's, and holds no request that this server made.")
        await caller.decide([answer for pair in shown if (answer := answer_to(*pair))])
        calls = {part.tool_call_id: has_result(part) for part in tool_parts(data.messages[-1])}
        return _respond(caller, Ticket.resuming(request for request, _ in shown), calls)
    request = RunRequest(
        by=caller.identity,
        chat_id=client_id("id", data.id),
        agent=http.query_params.get("agent", FRONT_AGENT),
        messages=said(data),
        earlier=earlier,
        seen=[message.id for message in data.messages],
        hanging_up_stops=True,
        attempt_id="submit" if data.trigger == "submit-message" else None,
    )
    return _respond(caller, await caller.runtime.submit(request), {})


async def _reconnect(caller: Identified, http: Request) -> Response:
    """For `resumeStream`, which replaces the message that has the run's id."""
    with suppress(NotFound):
        async with caller.runtime.chat(caller.owner, http.path_params["id"]) as chat:
            if chat.front:
                return _respond(caller, Ticket(chat.front, chat.id), {})
    return Response(status_code=204)


def _respond(caller: Identified, ticket: Ticket, calls: Mapping[str, bool]) -> Response:
    response = event_stream(caller.runtime, _stream(caller, ticket, calls))
    response.headers.update(VERCEL_AI_DSP_HEADERS)
    return response


async def _stream(caller: Identified, ticket: Ticket, calls: Mapping[str, bool]) -> AsyncIterator[bytes]:
    translator = Translator(calls)
    yield _frames([ui.StartChunk(message_id=None if calls else ticket.run_id)])
    try:
        async with aclosing(follow(caller, ticket)) as batches:
            async for batch in batches:
                chunks = [chunk for logged in batch.events for chunk in translator.translate(logged)]
                if batch.ending or batch.waiting:
                    chunks += translator.finish(batch.ending) if batch.ending else translator.pause(batch.waiting)
                    yield _frames([*chunks, ui.DoneChunk()])
                    return
                if chunks:
                    yield _frames(chunks)
    except NarthexError as error:
        yield _frames([ui.ErrorChunk(error_text=str(error)), ui.DoneChunk()])


def _frames(chunks: Iterable[ui.BaseChunk]) -> bytes:
    return "".join(f"data: {chunk.encode(SDK_VERSION)}\n\n" for chunk in chunks).encode()
