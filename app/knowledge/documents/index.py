"""The indexes of the documents' words and vectors. All of it can be made again from their folders."""

import asyncio
import shutil
from collections.abc import AsyncIterator, Awaitable, Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from importlib import import_module
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

import numpy as np
from pydantic_ai import BinaryContent

from app.knowledge.documents.document import Document, key_of
from app.knowledge.documents.layout import HINT, PICTURE, TEXT, Layout
from app.knowledge.embedder import BATCH, Embedder, unit
from app.knowledge.lexical import Floats
from app.knowledge.reading.pieces import Passage, hints_in, passages_in
from app.knowledge.stores.store import Entry, Ranking, Scope, Store, open_store

if TYPE_CHECKING:
    from app.knowledge.documents.postgres_words import PostgresWords
    from app.knowledge.documents.words import Words

T = TypeVar("T")

WORDS_BATCH = 1000
TIDY_AFTER = 24  # writes, since each leaves a file that every search must read


class Index:
    def __init__(self, layout: Layout) -> None:
        """It blocks."""
        self._layout, self._shared = layout, bool(layout.settings.temporal_address)
        self.words: Words | PostgresWords = (
            import_module(f"{__package__}.postgres_words").PostgresWords(layout.settings.database)
            if layout.names
            else import_module(f"{__package__}.words").Words(layout.index / "words")
        )
        self._store: Store | None = None
        self._spaces: set[str] = set()
        self._writer = ThreadPoolExecutor(1, "narthex-indexer")  # so that a delete follows a write that was cancelled
        self._untidy: dict[str | None, int] = {}

    async def _write(self, work: Callable[..., T], *arguments: Any) -> T:
        return await asyncio.shield(asyncio.get_running_loop().run_in_executor(self._writer, work, *arguments))

    async def _vectors(self) -> Store:
        return self._store or await self._write(self._open_store)

    def _open_store(self) -> Store:
        if not self._store:
            layout, kind = self._layout, self._layout.spec.store
            for other in set(layout.index.glob("vectors-*")) - {folder := layout.index / f"vectors-{kind}"}:
                shutil.rmtree(other)
            store = open_store(layout.spec, folder)
            self._spaces, self._store = self._spaces_in(store), store
        return self._store

    def _spaces_in(self, store: Store) -> set[str]:
        return {name for name in store.spaces() if name.startswith(self._layout.prefix)}

    async def _listed(self) -> Store:
        """With the spaces that other replicas have made."""
        store = await self._vectors()
        if self._shared:
            self._spaces = await asyncio.to_thread(self._spaces_in, store)
        return store

    async def add_words(self, document: Document, folder: Path, *, afresh: bool) -> None:
        if not afresh:
            await self._write(self.words.delete, [document.id])
        async for batch in _batches(folder, WORDS_BATCH):
            await self._write(self.words.add, [_entry(document, str(passage.number)) for passage in batch], batch)
            await self._wrote(None)

    async def add_vectors(
        self, document: Document, folder: Path, space: str, embedder: Embedder, *, afresh: bool
    ) -> None:
        """What another model made is dropped first, so that no deleted document lives on in it."""
        store = await self._listed()
        for other in [name for name in self._spaces if not name.startswith(space)]:
            self._spaces.discard(other)
            self._untidy.pop(other, None)
            await self._write(store.drop, other)
        for name in () if afresh else list(self._spaces):
            await self._write(store.delete, name, [document.id])
        async for batch in _batches(folder, BATCH):
            if said := {str(passage.number): passage.text for passage in batch if passage.text.strip()}:
                await self._add(space + TEXT, document, said, embedder.batch)
            if self._layout.embed_images and (shown := {str(p.number): folder / p.picture for p in batch if p.picture}):
                await self._add(space + PICTURE, document, shown, self.embed_across)
        by_section = await asyncio.to_thread(hints_in, folder)
        hints = iter((f"{section}-{n}", hint) for section, some in by_section.items() for n, hint in enumerate(some))
        while some := dict(islice(hints, BATCH)):
            await self._add(space + HINT, document, some, embedder.batch)

    async def _add(
        self, space: str, document: Document, items: dict[str, Any], embed: Callable[[Any], Awaitable[Floats]]
    ) -> None:
        store, vectors = await self._vectors(), await embed(list(items.values()))

        def add() -> None:
            if space not in self._spaces:
                try:
                    store.create(space, vectors.shape[1])
                except Exception:
                    if not (self._shared and space in store.spaces()):  # another replica was first
                        raise
                self._spaces.add(space)
            store.add(space, [_entry(document, part) for part in items], vectors)

        await self._write(add)
        await self._wrote(space)

    async def embed_across(self, items: Sequence[str | Path]) -> Floats:
        """Texts and pictures, by the user's own function."""
        assert self._layout.embed_images
        read = [i if isinstance(i, str) else await asyncio.to_thread(BinaryContent.from_path, i) for i in items]
        return unit(np.array(await self._layout.embed_images(read), np.float32))

    async def nearest(self, space: str, vector: Floats, scope: Scope, limit: int) -> Ranking:
        store = await (self._vectors() if space in self._spaces else self._listed())
        return await asyncio.to_thread(store.nearest, space, vector, scope, limit) if space in self._spaces else []

    async def _wrote(self, space: str | None) -> None:
        self._untidy[space] = self._untidy.get(space, 0) + 1
        if self._untidy[space] >= TIDY_AFTER:
            await self._tidy(space, purge=False)

    async def _tidy(self, space: str | None, *, purge: bool) -> None:
        self._untidy.pop(space, None)
        tidy = partial((await self._vectors()).tidy, space) if space else self.words.tidy
        await self._write(partial(tidy, purge=purge))

    async def tidy(self) -> None:
        while self._untidy:
            await self._tidy(next(iter(self._untidy)), purge=False)

    async def purge(self, documents: Sequence[str]) -> None:
        await self._write(self.words.delete, documents)
        await self._tidy(None, purge=True)
        store = await self._listed()
        for space in list(self._spaces):
            await self._write(store.delete, space, documents)
            await self._tidy(space, purge=True)

    async def close(self) -> None:
        await self._write(lambda: self._store.close() if self._store else None)
        await self._write(self.words.close)
        self._writer.shutdown()


def _entry(document: Document, part: str) -> Entry:
    return Entry(
        f"{document.id}-{part}", key_of(document.owner), key_of(document.owner, document.collection), document.id
    )


async def _batches(folder: Path, size: int) -> AsyncIterator[list[Passage]]:
    passages = passages_in(folder)
    while batch := await asyncio.to_thread(lambda: list(islice(passages, size))):
        yield batch
