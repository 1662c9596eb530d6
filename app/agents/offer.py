"""The tools that the model is shown in one turn.

Of many tools it sees those that the conversation has called for. New ones go at the end of the list and none leaves
until the list is full, so that a provider's cache of the prompt stays good. A response notes the list when it changes.
"""

import re
from collections import ChainMap
from collections.abc import Callable, Iterable, Mapping, Sequence
from itertools import islice

from pydantic_ai import ModelResponse

from app.agents.builtins import frontend_tools
from app.agents.kit import Kit
from app.agents.results import READ_RESULT
from app.core.messages import Message, open_calls
from app.core.run import Run
from app.knowledge.words import terms_of
from app.tools.tool import Tool

MOST = 120
MOST_OF_A_CLIENT = 100
LEAST_ROOM = 10
BEST = 20
SAME_TOPIC = 10  # if this many of the best are shown already, nothing is added
CALLS_KEPT = 10
AGAIN = re.compile(r"\b(one more time|repeat|redo|retry|continue|go on|go ahead|carry on)\b", re.IGNORECASE)


class Offer:
    def __init__(self, kit: Callable[[], Kit], run: Run, others: int) -> None:
        """`others` is how many tools the agent brings itself."""
        self._kit, self._run, self._others = kit, run, others
        self._clients = {tool.name: tool for tool in frontend_tools(run.frontend)} if "/" not in run.path else {}
        self._picked: list[str] = []
        self._noted: list[str] = []
        self._read: int | None = None

    def usable(self) -> Mapping[str, Tool]:
        return ChainMap({READ_RESULT.name: READ_RESULT}, self._kit().usable)

    def shown(self) -> dict[str, Tool]:
        kit, transcript = self._kit(), self._run.transcript
        shown = {**self._clients, **self._fixed}
        for tool in kit.conditional:
            if tool.shown_if and not tool.shown_if(self._run):
                shown.pop(tool.name, None)
        if kit.searches or any(message.role == "tool" and "excerpt" in message.notes for message in transcript):
            shown[READ_RESULT.name] = READ_RESULT
        return shown | {name: kit.usable[name] for name in self._picked[-self._room :] if name in kit.usable}

    @property
    def _fixed(self) -> Mapping[str, Tool]:
        kit, most = self._kit(), max(MOST - len(self._clients) - self._others - LEAST_ROOM - 1, 1)
        return dict(islice(kit.fixed.items(), most)) if kit.searches else kit.fixed

    @property
    def _room(self) -> int:
        return max(MOST - len(self._fixed) - len(self._clients) - self._others - 1, 1)

    async def refresh(self) -> None:
        """Add the tools that the messages since the last response call for."""
        if not self._kit().searches:
            return
        transcript = self._run.transcript
        if self._read is None:
            answers = [position for position, message in enumerate(transcript) if message.role == "assistant"]
            lists = (transcript[position].notes.get("tools") for position in reversed(answers))
            self._picked = self._noted = next(filter(None, lists), [])
            self._read = answers[-1] + 1 if answers else 0
        earlier, news, self._read = transcript[: self._read], transcript[self._read :], len(transcript)
        wanted = [name for message in news if message.role == "tool" for name in _found_in(message)]
        for question in _questions(news, 2):
            wanted += await self._matches(question, BEST)
        if not self._picked:  # the chat was begun elsewhere, or with few tools
            wanted += _called_in(earlier)
            for question in _questions(earlier, 1):
                wanted += await self._matches(question, BEST // 2)
        self._add([*(part.tool_name for part in open_calls(transcript).values()), *wanted])

    async def _matches(self, question: str, limit: int) -> list[str]:
        names = [tool.name for tool in await self._kit().rank(question, limit)]
        return [] if set(names[:SAME_TOPIC]) <= set(self._picked) else names

    def cover(self, response: ModelResponse) -> bool:
        """A model may call a tool that it was not shown but knows of. Say whether it did."""
        if not self._kit().searches:
            return False
        before = self._picked
        self._add(part.tool_name for part in response.tool_calls)
        return self._picked != before

    def note_in(self, response: ModelResponse) -> None:
        if self._picked != self._noted:
            response.metadata, self._noted = {**(response.metadata or {}), "tools": self._picked}, self._picked

    def _add(self, names: Iterable[str]) -> None:
        usable, fixed, room = self._kit().usable, self._fixed, self._room
        wanted = [name for name in dict.fromkeys(names) if name in usable and name not in fixed][:room]
        picked = list(dict.fromkeys([*self._picked, *wanted]))
        if len(picked) > room:  # make room for several turns at once, since any eviction costs the whole cache
            worth = dict.fromkeys([*wanted, *_called_in(self._run.transcript), *reversed(picked)])
            kept = set(islice(worth, max(room // 2, min(len(wanted) + CALLS_KEPT, room))))
            picked = [name for name in picked if name in kept]
        self._picked = picked


def _questions(messages: Sequence[Message], most: int) -> list[str]:
    """The latest user messages that say more than "do that again"."""
    texts = (message.text for message in reversed(messages) if message.role == "user")
    return list(islice((text for text in texts if terms_of(AGAIN.sub("", text[:1000]))), most))


def _found_in(result: Message) -> list[str]:
    metadata = result.result.metadata
    return metadata.get("found_tools", []) if isinstance(metadata, dict) else []


def _called_in(messages: Sequence[Message]) -> list[str]:
    calls = (part.tool_name for message in reversed(messages) for part in message.calls.values())
    return list(dict.fromkeys(calls))[:CALLS_KEPT]
