"""Parses a Chat Completions stream, merging the chunks that arrive together and evening out servers' quirks."""

import json
from collections.abc import Iterator
from typing import Any

from pydantic_core import from_json

from app.core.encoding import Json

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
            piece = piece_of(choice)
            if piece and growing and piece[0] == growing[0]:
                growing[1][growing[2]] += piece[1][piece[2]]
            else:
                growing = piece
                merged.append(chunk)
        return merged

    def close(self) -> list[Json]:
        try:
            last = self.feed(b"\n\n")
        except ValueError:  # half a frame
            last = []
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


def piece_of(choice: Json) -> tuple[object, Json, str] | None:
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


def _load(payload: bytes) -> Any:
    try:
        return from_json(payload)
    except ValueError:  # half a surrogate pair, whose other half may be in the next chunk
        return json.loads(payload)
