"""One holder's current memories, as they are kept at hand."""

import asyncio
from collections.abc import Sequence
from importlib import import_module
from itertools import islice
from typing import TYPE_CHECKING, Any, NamedTuple

from app.core.loading import importing
from app.db import memories
from app.db.database import Database
from app.db.writer import Write
from app.knowledge.memory.memory import folded

if TYPE_CHECKING:
    from app.knowledge.embedder import Embedder
    from app.knowledge.lexical import Floats
    from app.knowledge.recall import Recall

FRAME = 50  # characters that a memory takes in a prompt, besides its text
BATCH = 96


class Item(NamedTuple):
    id: str
    text: str
    subject: str
    importance: float
    pinned: bool
    created_at: float
    updated_at: float

    @classmethod
    def of(cls, memory: Any) -> "Item":
        return cls(*(getattr(memory, field) for field in cls._fields))


class Shelf:
    def __init__(self, db: Database, holder: str) -> None:
        self._db, self._holder = db, holder
        self.items: dict[str, Item] = {}
        self.pinned: dict[str, Item] = {}
        self.by_text: dict[int, str] = {}
        self.by_subject: dict[str, str] = {}
        self.size = 0
        self.due, self.loaded = 1, 0
        """While these differ, it may be behind the database."""
        self._listed: list[Item] = []
        """By position in the index, with those that have gone."""
        self._recall: Recall | None = None
        self._indexed = self._embedded = 0
        self._indexing, self._embedding = asyncio.Lock(), asyncio.Lock()

    async def load(self) -> None:
        """Only what differs is changed, so the rest keeps its place in the index."""
        due, gone, after = self.due, set(self.items), ""
        while rows := await self._db.read(memories.CURRENT, holder=self._holder, after=after):
            for item in map(Item.of, rows):
                gone.discard(item.id)
                if self.items.get(item.id) != item:
                    self.add(item)
            after = rows[-1].id
        for id in gone:
            self.remove(id)
        self.loaded = due

    def add(self, item: Item) -> None:
        """One that is there already keeps its place, if its text is the same."""
        old = self.remove(item.id)
        self.items[item.id] = item = item._replace(text=old.text) if old and old.text == item.text else item
        self._listed += [item] * (not old or old.text != item.text)
        self.pinned |= {item.id: item} if item.pinned else {}
        self.by_text[hash(folded(item.text))] = self.by_subject[folded(item.subject)] = item.id
        self.size += len(item.text) + FRAME

    def remove(self, id: str) -> Item | None:
        if item := self.items.pop(id, None):
            self.pinned.pop(id, None)
            if self.by_text.get(text := hash(folded(item.text))) == id:
                del self.by_text[text]
            if self.by_subject.get(subject := folded(item.subject)) == id:
                del self.by_subject[subject]
            self.size -= len(item.text) + FRAME
        return item

    async def _index(self) -> "Recall":
        """Shielded, or a text could be given two positions."""
        return (
            self._recall
            if self._recall and self._indexed == len(self._listed)
            else await asyncio.shield(self._add_fresh())
        )

    async def _add_fresh(self) -> "Recall":
        async with self._indexing:
            recall = self._recall = (
                self._recall or (await importing(lambda: import_module("app.knowledge.recall"))).Recall()
            )
            if fresh := self._listed[self._indexed :]:
                await asyncio.to_thread(recall.add, [item.text for item in fresh])
                self._indexed += len(fresh)
        return recall

    @property
    def is_embedded(self) -> bool:
        return self._embedded == len(self._listed)

    async def embed(self, embedder: "Embedder") -> None:
        """A vector is stored with its memory, and made again if the embedder has changed."""
        async with self._embedding:
            while not self.is_embedded:
                recall, numpy = await self._index(), import_module("numpy")
                batch = dict(
                    enumerate(
                        self._listed[self._embedded : min(self._indexed, self._embedded + 1000)], start=self._embedded
                    )
                )
                rows = await self._db.read(
                    memories.VECTORS, ids=[item.id for item in batch.values()], by=embedder.identity
                )
                stored = {(row.id, row.text): row.vector for row in rows}
                lacking = (item for item in batch.values() if (item.id, item.text) not in stored)
                while some := list(islice(lacking, BATCH)):
                    stored |= await self._make(embedder, some)
                joined = b"".join(stored[item.id, item.text] for item in batch.values())
                recall.place(list(batch), numpy.frombuffer(joined, "float16").reshape(len(batch), -1))
                self._embedded += len(batch)

    async def _make(self, embedder: "Embedder", items: Sequence[Item]) -> dict[tuple[str, str], bytes]:
        vectors = (await embedder.batch([item.text for item in items])).astype("float16")
        made = {(item.id, item.text): vector.tobytes() for item, vector in zip(items, vectors, strict=True)}
        values = (
            {"memory": id, "said": text, "vector": v, "embedder": embedder.identity} for (id, text), v in made.items()
        )
        await self._db.write(*(Write(memories.EMBED, each) for each in values))
        return made

    async def rank(self, query: str, meaning: "Floats | None", least: float, limit: int) -> list[tuple[Item, float]]:
        ranked = await asyncio.to_thread((await self._index()).rank, query, meaning, least)
        found = ((self.items.get((listed := self._listed[n]).id), listed.text, score) for n, score in ranked)
        return list(islice(((item, score) for item, text, score in found if item and item.text is text), limit))
