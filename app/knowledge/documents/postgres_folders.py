"""Documents' folders as rows of the database. One is on disk only while it is being worked on."""

import asyncio
import time
from collections.abc import AsyncIterator, Iterable, Sequence
from contextlib import asynccontextmanager, suppress
from io import BytesIO
from pathlib import Path
from typing import BinaryIO

from app.core.encoding import Json, new_id
from app.db import documents, files
from app.db.writer import Write
from app.knowledge.documents.document import Document
from app.knowledge.documents.folders import Folders
from app.knowledge.reading.pieces import HINTS, ORIGINAL

ABANDONED_SECONDS = 86_400


class PostgresFolders(Folders):
    @asynccontextmanager
    async def opened(self, id: str, *names: str) -> AsyncIterator[Path]:
        folder, after = self._root / f"{id}.{new_id()}", {"name": "", "part": 0}
        statement = files.PARTS_OF.params(names=names) if names else files.PARTS
        try:
            await asyncio.to_thread(self._make, folder)
            while parts := await self._db.read(statement, of=id, **after):
                await asyncio.to_thread(files.assemble, parts, folder)
                if len(parts) < files.AT_A_TIME:
                    break
                after = {"name": parts[-1].name, "part": parts[-1].part}
            yield folder
        finally:
            await asyncio.shield(self.remove(folder.name))

    def _make(self, folder: Path) -> None:
        self._root.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        folder.mkdir(parents=True)

    async def show(self, id: str, names: Sequence[str]) -> None:
        async with self.opened(id, *names) as folder:
            with suppress(OSError):  # it is being shown already
                await asyncio.to_thread(folder.rename, self.of(id))

    async def keep_original(self, document: Document, file: BinaryIO) -> list[Write]:
        return await _adding(files.parts_of(document, ORIGINAL, file))

    async def keep_reading(self, document: Document, folder: Path, passages: int) -> None:
        counted = Write(documents.CHANGE, {"document": document.id, "passages": passages})
        await self._db.write(counted, _taking(document), *await _adding(files.parts_in(document, folder, ORIGINAL)))

    async def refuse(self, document: Document, failure: Write) -> None:
        await self._db.write(failure, _taking(document))

    async def keep_hints(self, document: Document, hints: bytes) -> list[Write]:
        old = Write(files.DELETE, {"of": document.id, "called": HINTS})
        return [old, *await _adding(files.parts_of(document, HINTS, BytesIO(hints)))]

    async def sweep(self) -> None:
        """What was shown, or left by a crash. Another replica may be at work in the same data folder."""
        if names := await self._names():
            rows = await self._db.read(documents.AMONG, ids=[name.partition(".")[0] for name in names])
            kept = {row.id for row in rows if row.status != "deleted"}
            for name in names:
                if name.partition(".")[0] not in kept or await asyncio.to_thread(_is_abandoned, self._root / name):
                    await self.remove(name)


async def _adding(parts: Iterable[Json]) -> list[Write]:
    return await asyncio.to_thread(lambda: [Write(files.ADD, part) for part in parts])


def _taking(document: Document) -> Write:
    """Only one reading can take the original away."""
    return Write(files.DELETE, {"of": document.id, "called": ORIGINAL}, must_match=True)


def _is_abandoned(folder: Path) -> bool:
    with suppress(FileNotFoundError):
        return folder.stat().st_mtime < time.time() - ABANDONED_SECONDS
    return False
