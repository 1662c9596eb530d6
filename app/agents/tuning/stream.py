"""A Chat Completions stream that costs little per token, and that knows when it was cut off."""

import asyncio
import re
from collections.abc import AsyncGenerator, AsyncIterator, Awaitable, Callable
from contextlib import aclosing, suppress

import httpx2
from openai import APIError
from openai.types.chat import ChatCompletionChunk
from pydantic import ValidationError

from app.agents.relay import listening
from app.agents.tuning.chunks import Chunk, Chunks
from app.core.encoding import Json

GOODBYE_SECONDS = 0.05
# What pydantic-ai may read as the start of a thinking tag, or as part of an escaped special token.
SPECIAL = re.compile("[<\\[\u25c1\u200b-\u200d\u2060\ufeff]")


class ChunkStream:
    """Once pydantic-ai has passed a text on unchanged, more of that text goes straight to the relay.

    pydantic-ai, which spends far longer on a chunk than it takes to parse one, gets all of it later as one chunk.
    """

    def __init__(
        self, request: httpx2.Request, arriving: AsyncIterator[bytes], release: Callable[[], Awaitable[None]]
    ) -> None:
        self._request, self._arriving, self.close = request, arriving, release
        self._chunks = self._relayed()

    def __aiter__(self) -> AsyncIterator[ChatCompletionChunk]:
        return self._chunks

    async def __aenter__(self) -> "ChunkStream":
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()

    async def _relayed(self) -> AsyncIterator[ChatCompletionChunk]:
        relay, flowing, withheld, texts = listening.get(None), None, None, []
        async with aclosing(self._batches()) as batches:
            async for batch in batches:
                for chunk, field, text in batch:
                    if relay and field and field == flowing and not SPECIAL.search(text):
                        relay.run_ahead(text)
                        withheld = chunk
                        texts.append(text)
                        continue
                    if withheld:
                        yield _with_text(withheld, flowing, texts)
                        withheld, texts = None, []
                    if relay:
                        relay.latest = None
                    yield _typed(chunk)
                    flowing = field if relay and relay.latest and relay.latest.text == text else None
        if withheld:
            yield _with_text(withheld, flowing, texts)

    async def _batches(self) -> AsyncGenerator[list[Chunk]]:
        chunks, arriving = Chunks(), self._arriving
        try:
            async for data in arriving:
                yield chunks.feed(data)
                if chunks.done or chunks.error:
                    break
            with suppress(TimeoutError):  # reading to the end lets the connection be used again
                async with asyncio.timeout(GOODBYE_SECONDS):
                    await anext(arriving, None)
        except httpx2.TransportError:
            if not chunks.finished:
                raise
        last = chunks.close()
        if error := chunks.error:
            message = error.get("message") if isinstance(error, dict) else error
            raise APIError(str(message or "An error occurred during streaming"), self._request, body=error)
        if stray := chunks.stray:
            raise APIError(
                f"The provider sent no event stream. Check its base URL. It sent: {stray}", self._request, body=None
            )
        if not chunks.finished:
            raise httpx2.RemoteProtocolError("The response was cut off.")
        yield last


def _with_text(chunk: Json, field: object, texts: list[str]) -> ChatCompletionChunk:
    chunk["choices"][0]["delta"][field] = "".join(texts)
    return _typed(chunk)


def _typed(chunk: Json) -> ChatCompletionChunk:
    try:
        return ChatCompletionChunk.model_validate(chunk)
    except ValidationError:  # the SDK's own, slower way takes whatever a server sends
        return ChatCompletionChunk.construct(**chunk)
