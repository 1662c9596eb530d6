"""Parses a Chat Completions stream, merging the chunks that arrive together and evening out servers' quirks."""

import json
from collections.abc import Iterator
from typing import Any, NamedTuple

from pydantic_core import from_json

from app.core.encoding import Json

TEXTS = ("content", "reasoning", "reasoning_content")
CALL_KEYS = {"index", "type", "function"}
ENVELOPE = {"id", "object", "created", "model", "choices", "system_fingerprint", "obfuscation"}

Piece = tuple[object, Json, str]
"""For a chunk that only adds to one text: which text, and the object and key that hold the addition."""


class Chunk(NamedTuple):
    data: Json
    field: str | None = None
    """The one field of its delta, if the chunk is nothing but prose."""
    text: str = ""


class Chunks:
    """Turns the stream's bytes into as few chunks as mean the same."""

    def __init__(self) -> None:
        self.finished = False
        """The answer is whole."""
        self.done = False
        """The server has said that nothing follows."""
        self.error: Any = None
        self._opening = self._rest = b""
        self._usage: Json | None = None
        self._last: Json | None = None
        self._calls: list[Json] = []  # the first delta of each tool call

    @property
    def stray(self) -> str:
        """How the body began, if it was a page or a JSON document rather than events."""
        return self._opening.decode(errors="replace") if self._opening.startswith((b"{", b"<")) else ""

    def feed(self, data: bytes) -> list[Chunk]:
        self._opening = self._opening or data[:300].strip()
        merged: list[tuple[Json, Piece | None]] = []
        for chunk in self._parse(data):
            if error := chunk.get("error"):
                self.error = error
                break
            # Some servers report usage on every chunk, as a running total.
            self._usage, self._last = chunk.pop("usage", None) or self._usage, chunk
            choice = chunk["choices"][0] if chunk.get("choices") else {}
            delta = choice.get("delta") or {}
            filled = [key for key, value in delta.items() if value and key != "role"]
            for call in delta.get("tool_calls") or ():
                self._number(call)
            piece = None
            if choice.get("finish_reason"):
                self.finished = True
            elif not filled and chunk.keys() <= ENVELOPE:
                continue
            elif len(filled) == 1 and not choice.get("logprobs"):
                piece = _piece(delta, filled[0])
            if piece and merged and (growing := merged[-1][1]) and growing[0] == piece[0]:
                growing[1][growing[2]] += piece[1][piece[2]]
            else:
                merged.append((chunk, piece))
        return [
            Chunk(chunk, piece[2], piece[1][piece[2]]) if piece and piece[0] in TEXTS else Chunk(chunk)
            for chunk, piece in merged
        ]

    def close(self) -> list[Chunk]:
        try:
            last = self.feed(b"\n\n")
        except ValueError:  # half a frame
            last = []
        if self._usage and self._last:
            last.append(Chunk(self._last | {"choices": [], "usage": self._usage}))
        return last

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
                yield _load(payload)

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


def _piece(delta: Json, key: str) -> Piece | None:
    if key in TEXTS and isinstance(delta[key], str):
        return key, delta, key
    if key == "tool_calls" and len(calls := delta[key]) == 1:
        function = calls[0].get("function") or {}
        only_arguments = not function.get("name") and not any(calls[0][k] for k in calls[0].keys() - CALL_KEYS)
        if only_arguments and isinstance(function.get("arguments"), str):
            return calls[0]["index"], function, "arguments"
    return None


def _load(payload: bytes) -> Any:
    try:
        return from_json(payload)
    except ValueError:  # half a surrogate pair, whose other half may be in the next chunk
        return json.loads(payload)
