"""Reads a Chat Completions stream: merges its chunks, evens out servers' quirks, and notices when it is cut off."""

import asyncio
import json
from collections.abc import AsyncIterator, Iterator
from contextlib import suppress
from typing import Any, TypeVar

import httpx2
from openai import APIError, AsyncStream
from openai.types.chat import ChatCompletionChunk
from pydantic import ValidationError

from app.core.encoding import Json

T = TypeVar("T")

# Every chunk costs pydantic-ai far more than it costs to parse, so those that come within this time go in as one.
HOLD_SECONDS = 0.045
TEXTS = ("content", "reasoning", "reasoning_content")
CALL_KEYS = {"index", "type", "function"}


class Chunks:
    """Turns the stream's bytes into as few chunks as mean the same."""

    def __init__(self) -> None:
        self.finished = False
        """The answer is whole."""
        self.done = False
        """The server has said that nothing follows."""
        self.error: Any = None
        self._rest = b""
        self._usage: Json | None = None
        self._last: Json | None = None
        self._calls: list[Json] = []  # the first delta of each tool call

    def feed(self, data: bytes) -> list[Json]:
        merged: list[Json] = []
        growing: tuple[object, Json, str] | None = None
        for chunk in self._parse(data):
            if error := chunk.get("error"):
                self.error = error
                break
            # Some servers report usage on every chunk, as a running total.
            self._usage, self._last = chunk.pop("usage", None) or self._usage, chunk
            choice = chunk["choices"][0] if chunk.get("choices") else {}
            self.finished = self.finished or bool(choice.get("finish_reason"))
            for call in (choice.get("delta") or {}).get("tool_calls") or ():
                self._number(call)
            piece = _piece(choice)
            if piece and growing and piece[0] == growing[0]:
                growing[1][growing[2]] += piece[1][piece[2]]
            else:
                growing = piece
                merged.append(chunk)
        return merged

    def close(self) -> list[Json]:
        last = self.feed(b"\n\n")
        return [*last, self._last | {"choices": [], "usage": self._usage}] if self._usage and self._last else last

    def _parse(self, data: bytes) -> Iterator[Json]:
        *frames, self._rest = (self._rest + data).replace(b"\r\n", b"\n").split(b"\n\n")
        for frame in frames:
            if frame.startswith(b"data:") and b"\n" not in frame:
                payload = frame[5:].strip()
            else:
                payload = b"\n".join(line[5:] for line in frame.split(b"\n") if line.startswith(b"data:")).strip()
            if payload == b"[DONE]":
                self.finished = self.done = True
            elif payload:
                yield json.loads(payload.decode())

    def _number(self, call: Json) -> None:
        """Give the delta the index of its call. Servers leave the index out, or use one for every call."""
        index, id, function = call.get("index"), call.get("id"), call.get("function") or {}
        for position in reversed(range(len(self._calls))):
            first = self._calls[position]
            if index in (None, first["index"]) and (not id or first["id"] in (None, id)):
                if function.get("name") and index is None and not id:
                    break
                if function.get("name") == first["name"]:
                    function.pop("name", None)
                call["index"] = position
                return
        call["index"] = len(self._calls)
        self._calls.append({"index": index, "id": id or None, "name": function.get("name")})


def _piece(choice: Json) -> tuple[object, Json, str] | None:
    """If the choice only adds to one text: which text, and the object and key that hold the addition."""
    delta = choice.get("delta") or {}
    filled = [key for key, value in delta.items() if value and key != "role"]
    if len(filled) != 1 or choice.get("finish_reason") or choice.get("logprobs"):
        return None
    if (key := filled[0]) in TEXTS and isinstance(delta[key], str):
        return key, delta, key
    if key == "tool_calls" and len(calls := delta[key]) == 1:
        function = calls[0].get("function") or {}
        only_arguments = not function.get("name") and not any(calls[0][k] for k in calls[0].keys() - CALL_KEYS)
        if only_arguments and isinstance(function.get("arguments"), str):
            return calls[0]["index"], function, "arguments"
    return None


class ChunkStream(AsyncStream[T]):
    async def __stream__(self) -> AsyncIterator[Any]:
        chunks, arrived, news = Chunks(), bytearray(), asyncio.Event()

        async def read() -> None:
            async for data in self.response.aiter_bytes():
                arrived.extend(data)
                news.set()

        reader = asyncio.create_task(read())
        reader.add_done_callback(lambda _: news.set())
        loop = asyncio.get_running_loop()
        try:
            while not (ended := reader.done()) or arrived:
                if not ended:
                    await news.wait()
                news.clear()
                batch, next_read = chunks.feed(bytes(arrived)), loop.time() + HOLD_SECONDS
                arrived.clear()
                for chunk in batch:
                    yield _typed(chunk)
                self._raise_reported(chunks)
                if chunks.done:
                    if not reader.done():  # reading to the end lets the connection be used again
                        await asyncio.wait([reader], timeout=HOLD_SECONDS)
                    break
                if any(chunk.get("choices") and _piece(chunk["choices"][0]) for chunk in batch):
                    await asyncio.wait([reader], timeout=next_read - loop.time())
            with suppress(ValueError):  # half a frame
                for chunk in chunks.close():
                    yield _typed(chunk)
            self._raise_reported(chunks)
            if not chunks.finished:
                raise reader.exception() or httpx2.RemoteProtocolError("The response was cut off.")
        finally:
            reader.cancel()
            await asyncio.gather(reader, return_exceptions=True)
            await self.response.aclose()

    def _raise_reported(self, chunks: Chunks) -> None:
        if error := chunks.error:
            message = error.get("message") if isinstance(error, dict) else error
            raise APIError(str(message or "An error occurred during streaming"), self.response.request, body=error)


def _typed(chunk: Json) -> ChatCompletionChunk:
    try:
        return ChatCompletionChunk.model_validate(chunk)
    except ValidationError:  # the SDK's own, slower way takes whatever a server sends
        return ChatCompletionChunk.construct(**chunk)
