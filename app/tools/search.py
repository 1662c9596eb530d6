"""Keeps an index of the tools as they change. Nothing of it is loaded until someone needs a ranking."""

import asyncio
import logging
import time
from collections.abc import Callable, Container, Mapping
from importlib import import_module
from typing import TYPE_CHECKING, Literal

from app.core.loading import importing
from app.core.settings import Settings
from app.db.cache import Cache
from app.knowledge.words import ends_of
from app.tools.tool import Tool

if TYPE_CHECKING:
    from app.knowledge.embedder import Embedder
    from app.knowledge.lexical import Floats
    from app.tools.index import Index

logger = logging.getLogger(__name__)

PATIENCE_SECONDS = 2
RETRY_SECONDS = 60
WORDS_READ, MEANING_READ = 4000, 400  # in characters of a query


class Search:
    def __init__(self, settings: Settings, cache: Cache, tools: Callable[[], Mapping[str, Tool]]) -> None:
        self._settings, self._cache, self._tools = settings, cache, tools
        self._index: Index | None = None
        self._indexing, self._loading = asyncio.Lock(), asyncio.Lock()
        self._embedder: Embedder | None = None
        self._embedding: asyncio.Task[None] | None = None
        self._patient_until = self._resting_until = 0.0

    @property
    def kind(self) -> Literal["lexical", "hybrid"]:
        embedded = self._index and self._index.vectors is not None
        return "hybrid" if embedded and time.monotonic() >= self._resting_until else "lexical"

    async def rank(self, query: str, among: Container[str], limit: int) -> list[Tool]:
        index = await self.prepare()
        # After a restart or a small change, the vectors are only a moment away.
        if self._embedding and not self._embedding.done() and (patience := self._patient_until - time.monotonic()) > 0:
            await asyncio.wait([self._embedding], timeout=patience)
        meaning = await self._meaning_of(ends_of(query, MEANING_READ))
        return await asyncio.to_thread(index.rank, ends_of(query, WORDS_READ), meaning, among, limit)

    async def prepare(self) -> "Index":
        async with self._indexing:
            if not self._index or self._index.tools is not self._tools():
                module = await importing(lambda: import_module("app.tools.index"))
                self._index = await asyncio.to_thread(module.Index, self._tools())
        assert self._index
        idle = not self._embedding or self._embedding.done()
        if idle and self._unembedded and time.monotonic() >= self._resting_until:
            self._patient_until = time.monotonic() + PATIENCE_SECONDS
            self._embedding = asyncio.create_task(self._embed())
        return self._index

    @property
    def _unembedded(self) -> "Index | None":
        return self._index if self._index and self._index.tools and self._index.vectors is None else None

    async def embedder(self) -> "Embedder":
        async with self._loading:
            if not self._embedder:
                module = await importing(lambda: import_module("app.knowledge.embedder"))
                self._embedder = await module.Embedder.load(self._settings, self._cache)
        assert self._embedder
        return self._embedder

    async def _embed(self) -> None:
        try:
            while index := self._unembedded:
                await index.embed(await self.embedder())
        except Exception as error:
            self._rest(error)

    async def _meaning_of(self, query: str) -> "Floats | None":
        if not self._embedder or self.kind == "lexical":
            return None
        try:
            async with asyncio.timeout(PATIENCE_SECONDS):
                return await self._embedder.query(query)
        except Exception as error:
            self._rest(error)
            return None

    def _rest(self, error: Exception) -> None:
        """Whatever is wrong with the embedding model, the words can still be searched."""
        log = logger.debug if self._resting_until and self._settings.offline else logger.warning
        log("Tool search is lexical for now: %s", str(error) or type(error).__name__)
        self._resting_until = time.monotonic() + RETRY_SECONDS

    def close(self) -> None:
        if self._embedding:
            self._embedding.cancel()
