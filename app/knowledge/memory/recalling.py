"""Finds the memories that bear on a text."""

import asyncio
import logging
import time
from collections.abc import Awaitable, Callable, Sequence
from datetime import UTC, datetime
from heapq import nlargest
from typing import TYPE_CHECKING

from app.core.encoding import dumps
from app.knowledge.memory.memories import Memories
from app.knowledge.memory.memory import Viewer, strength
from app.knowledge.memory.shelf import FRAME, Item, Shelf
from app.knowledge.words import ends_of

if TYPE_CHECKING:
    from app.knowledge.embedder import Embedder
    from app.knowledge.lexical import Floats

logger = logging.getLogger(__name__)

RELEVANT, ALIKE = 0.3, 0.55
CHARACTERS_A_TOKEN, LESSONS = 3.5, 2
PATIENCE_SECONDS, RETRY_SECONDS = 2, 60


class Recalling:
    def __init__(self, memories: Memories, load_embedder: Callable[[], Awaitable["Embedder"]]) -> None:
        self._memories, self._load_embedder = memories, load_embedder
        self._embedder: Embedder | None = None
        self._embedding: asyncio.Task[None] | None = None
        self._patient_until = self._resting_until = 0.0

    async def _shelves(self, holders: Sequence[str]) -> list[Shelf]:
        shelves = [await self._memories.shelf(holder) for holder in holders if holder in self._memories.holders]
        return [shelf for shelf in shelves if shelf.items]

    async def embed(self, holders: Sequence[str]) -> None:
        """Whatever is wrong with the embedder, the words can still be searched."""
        try:
            await self._memories.catch_up()
            for shelf in await self._shelves(holders):
                self._embedder = await self._load_embedder()
                await shelf.embed(self._embedder)
        except Exception as error:
            self._rest(error)

    def _rest(self, error: Exception) -> None:
        (logger.debug if self._resting_until else logger.warning)("Memories are recalled by their words: %r", error)
        self._resting_until = time.monotonic() + RETRY_SECONDS

    async def _meaning_of(self, text: str, holders: Sequence[str]) -> "Floats | None":
        if time.monotonic() < self._resting_until:
            return None
        idle = not self._embedding or self._embedding.done()
        if idle and not all(shelf.is_embedded for shelf in await self._shelves(holders)):
            self._embedding, self._patient_until = (
                asyncio.create_task(self.embed(holders)),
                time.monotonic() + PATIENCE_SECONDS,
            )
        if self._embedding and not self._embedding.done() and (left := self._patient_until - time.monotonic()) > 0:
            await asyncio.wait([self._embedding], timeout=left)
        try:
            async with asyncio.timeout(PATIENCE_SECONDS):
                return await self._embedder.query(ends_of(text, 400)) if self._embedder else None
        except Exception as error:
            self._rest(error)
            return None

    def _strength(self, item: Item) -> float:
        return 1 if item.pinned else strength(item.importance, item.updated_at, self._memories.spec.half_life_days)

    async def _ranked(
        self, shelves: Sequence[Shelf], text: str, meaning: "Floats | None", least: float, limit: int
    ) -> list[Item]:
        found = [one for shelf in shelves for one in await shelf.rank(ends_of(text, 2000), meaning, least, limit + 20)]
        return [item for item, _ in nlargest(limit, found, key=lambda one: one[1] + self._strength(one[0]) / 10)]

    async def semantic(self, holders: Sequence[str], text: str, limit: int, least: float = RELEVANT) -> list[Item]:
        await self._memories.catch_up()
        shelves = await self._shelves(holders)
        return await self._ranked(shelves, text, await self._meaning_of(text, holders), least, limit) if shelves else []

    async def temporal(self, holders: Sequence[str], limit: int) -> list[Item]:
        """The strongest: the most important, halved for every half-life since it was last told."""
        await self._memories.catch_up()
        items = [item for shelf in await self._shelves(holders) for item in shelf.items.values()]
        return await asyncio.to_thread(nlargest, limit, items, self._strength)

    async def lessons(self, viewer: Viewer, task: str) -> list[Item]:
        return await self.semantic([viewer.holder("lessons")], task, LESSONS, ALIKE)

    async def for_a_prompt(self, viewer: Viewer, text: str) -> str:
        """All of them if they fit the budget. Otherwise the pinned ones, and then the most relevant."""
        if not self._memories.holders:
            return ""
        room, shelves = self._memories.spec.tokens * CHARACTERS_A_TOKEN, await self._shelves(viewer.holders)
        if sum(shelf.size for shelf in shelves) <= room:
            facts = [item for shelf in shelves for item in shelf.items.values()]
        else:
            facts = [item for shelf in shelves for item in shelf.pinned.values()]
            facts += await self.semantic(viewer.holders, text, int(room // FRAME))
        chosen = []
        for item in dict.fromkeys([*facts[:3], *await self.lessons(viewer, text), *facts[3:]]):
            if len(item.text) + FRAME <= room:
                room -= len(item.text) + FRAME
                chosen.append(item)
        return "\n".join(map(line_of, sorted(chosen)))

    def close(self) -> None:
        if self._embedding:
            self._embedding.cancel()


def line_of(item: Item) -> str:
    return f"{item.id} {datetime.fromtimestamp(item.created_at, UTC):%Y-%m-%d} {dumps(item.text)}"
