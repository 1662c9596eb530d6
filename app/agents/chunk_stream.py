"""A Chat Completions stream that costs little per token, and that knows when it was cut off."""

import asyncio
import re
from collections.abc import AsyncGenerator, AsyncIterator
from contextlib import aclosing, suppress
from typing import Any, TypeVar

import httpx2
from openai import APIError, AsyncStream
from openai.types.chat import ChatCompletionChunk
from pydantic import ValidationError

from app.agents.chunks import TEXTS, Chunks, piece_of
from app.agents.relay import listening
from app.core.encoding import Json

T = TypeVar("T")

GOODBYE_SECONDS = 0.05
# What pydantic-ai may read as the start of a thinking tag, or as part of an escaped special token.
SPECIAL = re.compile("[<\\[\u25c1\u200b-\u200d\u2060\ufeff]")


class ChunkStream(AsyncStream[T]):
    """Once pydantic-ai has passed a text on unchanged, more of that text goes straight to the relay.

    pydantic-ai, which spends far longer on a chunk than it takes to parse one, gets all of it later as one chunk.
    """

    async def __stream__(self) -> AsyncIterator[Any]:
        relay, flowing, withheld, texts = listening.get(None), None, None, []
        async with aclosing(self._batches()) as batches:
            async for batch in batches:
                for chunk in batch:
                    piece = piece_of(chunk["choices"][0]) if chunk.get("choices") else None
                    field, text = (piece[0], piece[1][piece[2]]) if piece and piece[0] in TEXTS else (None, "")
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

    async def _batches(self) -> AsyncGenerator[list[Json]]:
        chunks, arriving = Chunks(), self.response.aiter_bytes()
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
        finally:
            await self.response.aclose()
        last = chunks.close()
        if error := chunks.error:
            message = error.get("message") if isinstance(error, dict) else error
            raise APIError(str(message or "An error occurred during streaming"), self.response.request, body=error)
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
