"""Each document's folder, in the data folder: its original until that has been read, and then its text."""

import asyncio
import shutil
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager
from pathlib import Path
from typing import BinaryIO

from app.core.encoding import new_id
from app.db import documents
from app.db.database import Database
from app.db.writer import Write
from app.knowledge.documents import intake
from app.knowledge.documents.document import Document
from app.knowledge.reading.pieces import HINTS


class Folders:
    def __init__(self, db: Database, root: Path) -> None:
        self._db, self._root, self._born = db, root, new_id()

    def of(self, id: str) -> Path:
        return self._root / id

    @asynccontextmanager
    async def opened(self, id: str, *names: str) -> AsyncIterator[Path]:
        """A folder that has at least the named files, or with no names, all."""
        yield self.of(id)

    async def show(self, id: str, names: Sequence[str]) -> None:
        """For a while, these files are in the folder `of` the document."""

    async def keep_original(self, document: Document, file: BinaryIO) -> list[Write]:
        """Gives what is to be committed after the document's row, and with it."""
        await asyncio.to_thread(intake.keep, file, self.of(document.id))
        return []

    async def keep_reading(self, document: Document, folder: Path, passages: int) -> None:
        """Of what has been written into an opened folder. It is a conflict if another replica was first."""

    async def refuse(self, document: Document, failure: Write) -> None:
        """The same, if it could not be read."""
        await self._db.write(failure)
        await self.remove(document.id)

    async def keep_hints(self, document: Document, hints: bytes) -> list[Write]:
        draft = self.of(document.id) / f"{HINTS}.new"
        await asyncio.to_thread(draft.write_bytes, hints)
        await asyncio.to_thread(draft.replace, draft.with_name(HINTS))
        return []

    async def remove(self, name: str) -> None:
        await asyncio.to_thread(shutil.rmtree, self._root / name, True)

    async def _names(self) -> set[str]:
        return await asyncio.to_thread(lambda: {folder.name for folder in self._root.glob("*/")})

    async def sweep(self) -> None:
        """A crash can leave a folder whose row was never committed."""
        if self._born and (older := {name for name in await self._names() if name < self._born}):
            for id in older.difference(id for (id,) in await self._db.read(documents.IDS)):
                await self.remove(id)
        self._born = ""
