"""The first messages of an agent that works for another step."""

from typing import Any

from pydantic_ai import BinaryContent

from app.core.events import AgentStarted
from app.core.messages import Message, last_asked, open_calls
from app.core.outputs import caption, parts_of
from app.core.run import Run

EARLIER_MESSAGES, EARLIER_CHARACTERS = 20, 20_000


def open_transcript(run: Run, agent: str, input: Any) -> None:
    """An agent that a flow gives the user's message also gets its files, and what was said before it."""
    content = [part if isinstance(part, BinaryContent) else caption(part) for part in parts_of(input)]
    asked, in_flow = last_asked(run.chat), not open_calls(run.chat)
    texts = [value for value in (input.values() if isinstance(input, dict) else [input]) if isinstance(value, str)]
    # What is said in its audio follows the message's own text.
    if in_flow and any(text.startswith(asked.text) if asked.files else text == asked.text for text in texts):
        content += asked.files
        earlier = [
            m
            for m in run.chat[: run.chat.index(asked)]
            if m.role in ("user", "assistant") and m.text and not m.withheld
        ]
        if said := "\n\n".join(f"{m.role}: {m.text}" for m in earlier[-EARLIER_MESSAGES:])[-EARLIER_CHARACTERS:]:
            run.append(Message("note", Message.user(f"Earlier in this conversation:\n\n{said}").body))
    run.append(Message.user(content[0] if isinstance(content[0], str) and not content[1:] else content))
    run.emit(AgentStarted(agent))
