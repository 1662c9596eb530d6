"""A message as it is stored: past the guardrails, its files typed by their content, in UTF-8 and without EXIF."""

import asyncio
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from importlib import import_module
from os.path import splitext
from typing import Any

from pydantic_ai import BinaryContent

from app.core.errors import Invalid
from app.core.loading import importing
from app.core.messages import AS_SENT, Message
from app.core.run import Frontend
from app.guardrails.checks import LONG
from app.guardrails.guardrails import Guardrails
from app.guardrails.inlet import let_in, let_in_value
from app.knowledge.reading.kinds import HEAD, TEXT, UNKNOWN, Unreadable, decoded, kind_of, media_type_of


async def screened(messages: Sequence[Message], guardrails: Guardrails, *, asking: bool) -> Sequence[Message]:
    """If they are `asking`, the last one is to be answered."""

    def screen() -> list[Message]:
        typed = [_message(message) if message.files else message for message in messages]
        return [let_in(guardrails, message, last=asking and message is typed[-1]) for message in typed]

    if any(message.files for message in messages):
        await importing(lambda: import_module("app.knowledge.reading.images"))
    elif sum(len(message.text) for message in messages) < LONG:
        return screen()
    return await asyncio.to_thread(screen)


async def screened_value(value: Any, guardrails: Guardrails) -> Any:
    return (
        await asyncio.to_thread(let_in_value, guardrails, value) if value and guardrails.sieves["input"].acts else value
    )


async def screened_frontend(frontend: Frontend, guardrails: Guardrails) -> Frontend:
    """A client's instructions, tools and state reach the model too."""
    brought = {name: value for name in ("context", "tools", "state") if (value := getattr(frontend, name))}
    return replace(frontend, **await screened_value(brought, guardrails))


def _message(message: Message) -> Message:
    names = Counter[str]()
    content = [_file(item, names) if isinstance(item, BinaryContent) else item for item in message.content]
    body = replace(Message.user(content).body, metadata=message.notes | {AS_SENT: message.fingerprint})
    return replace(message, body=body)


def _file(file: BinaryContent, names: Counter[str]) -> BinaryContent:
    data, claimed = file.data, file.media_type
    try:
        found = media_type_of(data[:HEAD], file.identifier, claimed)
        # A type that has no signature, or a text that only a step of the user's knows, keeps its claim.
        vague = found in (UNKNOWN, "application/zip") or (found == "text/plain" and claimed != UNKNOWN)
        media_type = claimed if vague else found
        if kind_of(media_type) == "image":
            data, media_type = import_module("app.knowledge.reading.images").stripped(data)
        elif TEXT.search(media_type):
            data = decoded(data).encode()
    except Unreadable as cause:
        raise Invalid(f"{file.identifier} can't be used, as {cause}.") from None
    names[name := file.identifier] += 1
    stem, ending = splitext(name)  # noqa: PTH122  # a name need not be a path
    return BinaryContent(
        data, media_type=media_type, identifier=f"{stem} ({names[name]}){ending}" if names[name] > 1 else name
    )
