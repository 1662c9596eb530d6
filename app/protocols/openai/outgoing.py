"""Turns a run into a completion, whole or in chunks."""

import asyncio
import time
from collections.abc import AsyncIterator, Iterator
from contextlib import aclosing, contextmanager

from app.api.common import Identified
from app.api.errors import openai_error
from app.core.encoding import Json, dumps
from app.core.errors import Conflict, NarthexError, error_for
from app.core.events import Logged, RunFinished, TextDelta, ThinkingDelta, Usage
from app.core.outputs import text_of
from app.protocols.asking import invitation
from app.protocols.following import Batch, Spoken, follow, settled
from app.protocols.openai.incoming import Completion
from app.protocols.openai.joining import COME_BACK, Joined
from app.runtime.requests import Request

DONE = b"data: [DONE]\n\n"


class Envelope:
    def __init__(self, id: str, body: Completion) -> None:
        self._head = {"id": f"chatcmpl-{id}", "created": int(time.time()), "model": body.model}
        self._with_usage = body.stream_options and body.stream_options.include_usage

    def whole(self, message: Json, reason: str, usage: Usage) -> Json:
        choice = {"index": 0, "message": {"role": "assistant", "content": None, **message}, "finish_reason": reason}
        return {**self._head, "object": "chat.completion", "choices": [choice], "usage": _usage(usage)}

    def chunk(self, delta: Json, reason: str | None = None) -> bytes:
        return self._frame(choices=[{"index": 0, "delta": delta, "finish_reason": reason}])

    def close(self, reason: str, usage: Usage) -> bytes:
        return (
            self.chunk({}, reason) + (self._frame(choices=[], usage=_usage(usage)) if self._with_usage else b"") + DONE
        )

    def _frame(self, **fields: object) -> bytes:
        return f"data: {dumps({**self._head, 'object': 'chat.completion.chunk', **fields})}\n\n".encode()


class Reply:
    def __init__(self, caller: Identified, body: Completion, joined: Joined, base_url: str, grace: float) -> None:
        """`grace` is how long a client that hangs up has to come back, before its run is cancelled."""
        self._caller, self._base_url, self._grace = caller, base_url, grace
        self._ticket, self._owed, self._preface = joined
        self._envelope = Envelope(self._ticket.run_id, body)
        self._spoken, self._speaking = Spoken(), ""
        self._invited: set[str] = set()

    @contextmanager
    def _attending(self) -> Iterator[None]:
        runtime, owner = self._caller.runtime, self._caller.owner
        try:
            with runtime.attending(self._ticket.run_id):
                yield
        except (asyncio.CancelledError, GeneratorExit):
            # No SDK retries a request once it has begun to read the answer.
            runtime.abandon(owner, self._ticket.run_id, 0 if self._speaking else self._grace)
            raise

    async def whole(self) -> Json:
        with self._attending():
            batch = await settled(self._caller, self._ticket)
        await self._keep_account(batch)
        if calls := _client_calls(batch.waiting):
            return self._envelope.whole({"tool_calls": calls}, "tool_calls", Usage())
        if not batch.ending:
            text = self._preface + self._invite(batch.waiting).lstrip() + COME_BACK
            return self._envelope.whole({"content": text}, "stop", Usage())
        if error := _error(batch.ending):
            raise error
        text = self._preface + text_of(batch.ending.output)
        return self._envelope.whole({"content": text}, "stop", batch.ending.usage)

    async def chunks(self) -> AsyncIterator[bytes]:
        try:
            with self._attending():
                yield self._envelope.chunk({"role": "assistant", "content": self._preface})
                async with aclosing(follow(self._caller, self._ticket)) as batches:
                    async for batch in batches:
                        await self._keep_account(batch)
                        frames = b"".join(
                            self._envelope.chunk(d) for logged in batch.events for d in self._deltas(logged)
                        )
                        if closing := self._closing(batch):
                            break
                        if invitations := self._invite(batch.waiting):
                            frames, self._speaking = (
                                frames + self._envelope.chunk({"content": invitations}),
                                "invitation",
                            )
                        if frames:
                            yield frames
            yield frames + closing
        except NarthexError as error:
            yield _failure(error)

    def _deltas(self, logged: Logged) -> Iterator[Json]:
        match event := self._spoken(logged):
            case TextDelta():
                gap = "\n\n" * (self._speaking not in ("", "invitation", event.message_id))
                self._speaking = event.message_id
                yield {"content": gap + event.text}
            case ThinkingDelta():
                yield {"reasoning_content": event.text}

    def _closing(self, batch: Batch) -> bytes:
        if calls := _client_calls(batch.waiting):
            return self._envelope.chunk({"tool_calls": calls}) + self._envelope.close("tool_calls", Usage())
        if not batch.ending:
            return b""
        return _failure(error) if (error := _error(batch.ending)) else self._envelope.close("stop", batch.ending.usage)

    def _invite(self, waiting: list[Request]) -> str:
        fresh = [request for request in waiting if request.id not in self._invited]
        self._invited.update(request.id for request in fresh)
        return "".join(invitation(self._base_url, request) for request in fresh)

    async def _keep_account(self, batch: Batch) -> None:
        owed = not batch.ending and (self._owed or bool(batch.waiting and not _client_calls(batch.waiting)))
        if owed != self._owed:
            self._owed = owed
            await self._caller.runtime.mark_owed(self._ticket.run_id, owed)


def _client_calls(waiting: list[Request]) -> list[Json]:
    asked = [(request.id, request.question) for request in waiting if request.question.kind == "frontend"]
    return [
        {"index": n, "id": id, "type": "function", "function": {"name": call.tool, "arguments": dumps(call.arguments)}}
        for n, (id, call) in enumerate(asked)
    ]


def _error(ending: RunFinished) -> NarthexError | None:
    if ending.error:
        return error_for(ending.error.code, ending.error.detail)
    return Conflict("The run was cancelled.") if ending.status == "cancelled" else None


def _failure(error: NarthexError) -> bytes:
    return f"data: {dumps({'error': openai_error(error.status, error.code, str(error))})}\n\n".encode() + DONE


def _usage(usage: Usage) -> Json:
    total = usage.input_tokens + usage.output_tokens
    return {"prompt_tokens": usage.input_tokens, "completion_tokens": usage.output_tokens, "total_tokens": total}
