"""/v1/chat/completions and /v1/models"""

import asyncio
from dataclasses import replace

from fastapi import APIRouter, Request, Response

from app.agents.direct import PLAIN
from app.api.common import Caller, IdempotencyKey, Identified, base_url, event_stream, example
from app.api.errors import respond
from app.core.encoding import Json, dumps, new_id
from app.core.errors import NarthexError, Unavailable, error_for
from app.protocols.openai.incoming import Completion
from app.protocols.openai.joining import Joining
from app.protocols.openai.outgoing import Envelope, Reply
from app.runtime.admission import RunRequest
from app.runtime.trials import fleeting

router = APIRouter(prefix="/v1", tags=["openai"])

RETRY_COUNT = "x-stainless-retry-count"  # sent by the official SDKs
GRACE_SECONDS = 3  # longer than those wait before their two retries
WHOSE = ("x-openwebui-user-id", "x-openwebui-chat-id")
MODEL = {"id": "assistant", "object": "model", "created": 0, "owned_by": "narthex"}
CHOICE = {"index": 0, "message": {"role": "assistant", "content": "Hello."}, "finish_reason": "stop"}


@router.get("/models", responses=example({"object": "list", "data": [MODEL]}))
async def list_models(caller: Caller) -> Json:
    """Each agent is a model."""
    return {"object": "list", "data": [MODEL | {"id": name} for name in caller.catalog.listed]}


@router.get("/models/{name}", responses=example(MODEL))
async def get_model(caller: Caller, name: str) -> Json:
    return MODEL | {"id": caller.catalog.known(name)}


@router.post("/chat/completions", responses=example({"object": "chat.completion", "choices": [CHOICE]}))
async def complete(caller: Caller, body: Completion, http: Request, idempotency_key: IdempotencyKey = None) -> Response:
    """Run the agent that `model` names. Hanging up cancels the run."""
    headers = http.headers
    if headers.get("x-openwebui-task"):
        return await _plain_reply(caller, body)
    whose, retry = [headers.get(name) for name in WHOSE], headers.get(RETRY_COUNT, "0") != "0"
    person = headers.get(caller.runtime.settings.user_header or "") or None
    joined = await Joining(caller, body, [*whose, person] if person else whose, retry, idempotency_key, person).join()
    grace = GRACE_SECONDS if idempotency_key or RETRY_COUNT in headers else 0
    reply = Reply(caller, body, joined, base_url(http), grace)
    response = event_stream(caller.runtime, reply.chunks()) if body.stream else await _unless_hung_up(http, reply)
    response.headers["x-request-id"] = joined.ticket.run_id
    return response


async def _unless_hung_up(http: Request, reply: Reply) -> Response:
    answer, hang_up = asyncio.create_task(reply.whole()), asyncio.ensure_future(http.receive())
    try:
        await asyncio.wait([answer, hang_up], return_when=asyncio.FIRST_COMPLETED)
        if answer.done():
            return Response(dumps(answer.result()), media_type="application/json")
        return Response(status_code=204)
    except NarthexError as error:
        response = respond(error, http.scope)
        response.headers["x-should-retry"] = dumps(isinstance(error, Unavailable))
        return response
    finally:
        answer.cancel()
        hang_up.cancel()


async def _plain_reply(caller: Identified, body: Completion) -> Response:
    """For a client's own chores, such as a title: one model request, with no tools, and no chat is kept."""
    asked = body.question()
    asked[-1].body.metadata = {PLAIN: caller.catalog.known(body.model)}
    frontend = replace(body.frontend(), tools=[], person=None)
    request = RunRequest(by=caller.identity, step=PLAIN, messages=asked, earlier=body.earlier(), frontend=frontend)
    _, ending = await fleeting(caller.runtime, request)
    if ending.error:
        raise error_for(ending.error.code, ending.error.detail)
    envelope, message, usage = Envelope(new_id(), body), {"role": "assistant", "content": ending.output}, ending.usage
    if not body.stream:
        return Response(dumps(envelope.whole(message, "stop", usage)), media_type="application/json")
    return Response(envelope.chunk(message) + envelope.close("stop", usage), media_type="text/event-stream")
