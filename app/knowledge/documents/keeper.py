"""Takes each document from stored to searchable, and from deleted to gone. A crash can cut off any stage."""

import asyncio
import logging
import shutil
import time
from collections.abc import Awaitable, Callable
from contextlib import suppress
from importlib import import_module
from typing import TYPE_CHECKING, Any

from cachetools import LRUCache, TTLCache

from app.core.encoding import new_id
from app.core.errors import Unavailable
from app.core.loading import freeze, importing
from app.db import documents
from app.db.database import Database
from app.db.writer import Write
from app.knowledge.documents.document import Document
from app.knowledge.documents.layout import Layout
from app.knowledge.reading.kinds import Unreadable
from app.knowledge.reading.pieces import ORIGINAL

if TYPE_CHECKING:
    from app.knowledge.documents.index import Index
    from app.knowledge.embedder import Embedder

logger = logging.getLogger(__name__)

QUIET_SECONDS, RETRY_SECONDS, LONGEST_WAIT = 1, 60, 60
PUT_OFF_SECONDS = 300


class Keeper:
    def __init__(
        self,
        db: Database,
        layout: Layout,
        read: Callable[[Document], Awaitable[int]],
        load_embedder: Callable[[], Awaitable["Embedder"]],
        redact: Callable[[str], str],
    ) -> None:
        self._db, self.layout, self._read, self._load_embedder = db, layout, read, load_embedder
        self.redact, self._born = redact, new_id()
        self._index: Index | None = None
        self._space: str | None = None
        self._owed = False
        """Whether the last round found a document that was behind, which it may still be."""
        self._jobs: dict[tuple[str, str], asyncio.Task[None]] = {}
        self._purging, self._loading, self.woken = asyncio.Lock(), asyncio.Lock(), asyncio.Event()
        self._fresh: LRUCache[str, set[str]] = LRUCache(10_000)
        self._put_off: TTLCache[str, bool] = TTLCache(100_000, PUT_OFF_SECONDS)
        self._trouble, self._resting_until = "", 0.0

    async def index(self) -> "Index":
        async with self._loading:
            self._index = self._index or await importing(self._load_index)
        return self._index

    def _load_index(self) -> "Index":
        index: Index = import_module("app.knowledge.documents.index").Index(self.layout)
        freeze()
        return index

    async def embedder(self) -> tuple["Embedder", str]:
        """With the space of its vectors."""
        if time.monotonic() < self._resting_until:
            raise Unavailable(self._trouble)
        embedder = await self._load_embedder()
        if not self._space:
            self._space = self.layout.space_for(embedder.identity)
            self.woken.set()
        return embedder, self._space

    @property
    def space(self) -> str:
        return self._space or self.layout.configured

    def rest(self, error: Exception) -> None:
        """Whatever is wrong with the embedder or the store, the words can still be searched."""
        if time.monotonic() >= self._resting_until:
            trouble, self._resting_until = str(error) or type(error).__name__, time.monotonic() + RETRY_SECONDS
            log = logger.debug if trouble == self._trouble else logger.warning
            log("Documents are searched only by their words for now: %s", trouble)
            self._trouble = trouble
            self.woken.set()

    def expect(self, document: Document) -> None:
        self._fresh[document.id] = {"words", "vectors"}
        self.woken.set()

    def _afresh(self, document: Document, index: str) -> bool:
        """Whether it is known to have nothing there yet, which spares a delete."""
        fresh = self._fresh.get(document.id, set())
        self._fresh[document.id] = fresh - {index}
        return index in fresh

    async def find(self, id: str) -> Document | None:
        row = await self._db.first(documents.FIND, id=id)
        return Document.model_validate(row) if row else None

    async def change(self, id: str, *more: Write, **values: Any) -> None:
        await self._db.write(Write(documents.CHANGE, {"document": id, **values}), *more)

    async def _job(self, stage: Callable[..., Awaitable[None]], id: str) -> None:
        """One task does a stage, however many wait for it or stop waiting."""

        async def work() -> None:
            try:
                if document := await self.find(id):
                    await stage(document)
            finally:
                del self._jobs[key]
                self.woken.set()

        if (key := (id, stage.__name__)) not in self._jobs:
            self._jobs[key] = asyncio.create_task(work())
        await asyncio.wait([job := self._jobs[key]])
        if not job.cancelled():
            job.result()

    async def make_ready(self, id: str) -> None:
        await self._job(self._make_ready, id)

    async def embed(self, id: str) -> None:
        await self._job(self._embed, id)

    async def _make_ready(self, document: Document) -> None:
        if document.status == "pending":
            try:
                document.passages = await self._read(document)
            except Unreadable as cause:
                await self.change(document.id, status="failed", error=self.redact(str(cause)))
                return await asyncio.to_thread(shutil.rmtree, self.layout.folder_of(document.id), True)
        elif document.status != "ready" or document.indexed == self.layout.generation:
            return None
        await (await self.index()).add_words(document, afresh=self._afresh(document, "words"))
        done = {"status": "ready", "passages": document.passages, "indexed": self.layout.generation}
        await self.change(document.id, Write(documents.SUPERSEDE, document.named), **done)
        return await asyncio.to_thread((self.layout.folder_of(document.id) / ORIGINAL).unlink, True)

    async def _embed(self, document: Document) -> None:
        try:
            embedder, space = await self.embedder()
        except Exception as error:
            return self.rest(error)
        try:
            if document.status == "ready" and document.embedded != space:
                await (await self.index()).add_vectors(
                    document, space, embedder, afresh=self._afresh(document, "vectors")
                )
                await self.change(document.id, embedded=space)
        except Exception as error:  # it may be this one's text that is refused, so the others go on
            logger.warning("The document %s could not be embedded, which will be tried again: %s", document.id, error)
            self._put_off[document.id] = True
        return None

    async def _with_status(self, status: str) -> list[Document]:
        return [Document.model_validate(row) for row in await self._db.read(documents.WITH_STATUS, status=status)]

    async def purge(self) -> None:
        """Return once all that was deleted before the call is gone."""
        async with self._purging:
            while doomed := {document.id: document for document in await self._with_status("deleted")}:
                if jobs := [job for (id, _), job in self._jobs.items() if id in doomed and job.cancel()]:
                    await asyncio.wait(jobs)
                for id in doomed:
                    await asyncio.to_thread(shutil.rmtree, self.layout.folder_of(id), True)
                await (await self.index()).purge(list(doomed))
                await self._db.write(*(Write(documents.REMOVE, {"document": id}) for id in doomed))

    async def keep(self) -> None:
        """What nobody is waiting for: what a crash left, embedding again, purging and compacting."""
        await self._sweep()
        while True:
            self.woken.clear()
            done = True
            for chore in (self._finish_pending, self.purge, self._catch_up):
                try:
                    await chore()
                except Exception as error:
                    logger.error("Documents could not be kept up, which will be tried again: %r", error)
                    done = False
            settled = done and not self._owed
            with suppress(TimeoutError):
                async with asyncio.timeout(None if settled else RETRY_SECONDS):
                    await (self.woken.wait() if done else asyncio.Future())
            await self._quiet()

    async def _sweep(self) -> None:
        """A crash can leave a folder whose row was never committed."""
        folders = await asyncio.to_thread(lambda: {f.name for f in self.layout.files.glob("*/") if f.name < self._born})
        for id in folders.difference(id for (id,) in await self._db.read(documents.IDS)) if folders else ():
            await asyncio.to_thread(shutil.rmtree, self.layout.folder_of(id), True)

    async def _quiet(self) -> None:
        """So that a batch of files is tidied once."""
        for _ in range(LONGEST_WAIT // QUIET_SECONDS):
            self.woken.clear()
            await asyncio.sleep(QUIET_SECONDS)
            if not self.woken.is_set():
                return

    async def _finish_pending(self) -> None:
        for document in await self._with_status("pending"):
            await self.make_ready(document.id)

    async def _catch_up(self) -> None:
        after, self._owed = "", False
        while await self._db.first(documents.ANY) and (
            rows := await self._db.read(documents.BEHIND, after=after, index=self.layout.generation, space=self.space)
        ):
            for row in rows:
                if row.indexed != self.layout.generation:
                    await self.make_ready(row.id)
                if time.monotonic() >= self._resting_until and row.id not in self._put_off:
                    await self.embed(row.id)
            after, self._owed = rows[-1].id, True
        if self._index:
            await self._index.tidy()

    async def close(self) -> None:
        if jobs := [job for job in self._jobs.values() if job.cancel()]:
            await asyncio.wait(jobs)
        if self._index:
            await self._index.close()
