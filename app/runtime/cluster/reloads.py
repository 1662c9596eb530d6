"""Has every replica read the operator's files again when one is asked to."""

import asyncio
import logging

from app.catalog.library import Library
from app.core.encoding import new_id
from app.core.errors import ConfigError
from app.db import marks
from app.db.database import Database
from app.db.writer import Write

logger = logging.getLogger(__name__)

CHANNEL = MARK = "reload"


class Reloads:
    def __init__(self, db: Database, library: Library) -> None:
        self._db, self._library = db, library
        self._lock = asyncio.Lock()
        self.seen: str | None = None

    async def latest(self) -> str | None:
        return row.value if (row := await self._db.first(marks.FIND, name=MARK)) else None

    async def announce(self) -> None:
        async with self._lock:
            await self._db.write(Write(marks.SET, {"name": MARK, "value": (mark := new_id())}))
            self.seen = mark
        self._db.notices.send(CHANNEL, mark)

    async def catch_up(self) -> None:
        if await self.latest() == self.seen:
            return
        async with self._lock:
            if (latest := await self.latest()) != self.seen:
                try:
                    await self._library.reload()
                except ConfigError as error:
                    logger.error("Another replica was reloaded, but this one keeps its old config: %s", error)
                self.seen = latest
