"""The addresses that are to be told when a run pauses or ends, and how much each has heard."""

import asyncio
from collections.abc import Sequence
from typing import Any

from sqlalchemy import Row

from app.core.encoding import Json
from app.core.events import Position
from app.db import webhooks
from app.db.database import Database
from app.db.writer import Write


class Webhooks:
    def __init__(self, db: Database) -> None:
        self._db = db
        self.rounds: dict[tuple[str, str], asyncio.Task[None]] = {}
        """The tasks that tell them, by run and id, whichever of an owner's keys began each."""

    async def put(self, owner: str, run_id: str, id: str, config: Json, after: Position) -> None:
        row = {"owner": owner, "run_id": run_id, "id": id, "config": config, "told": str(after)}
        await self._db.write(Write(webhooks.DELETE, {"run": run_id, "webhook": id}), Write(webhooks.ADD, row))

    async def remove(self, run_id: str, id: str) -> None:
        await self._db.write(Write(webhooks.DELETE, {"run": run_id, "webhook": id}))

    async def mark_told(self, run_id: str, id: str, position: Position | None) -> None:
        """With no position, there is nothing more to tell."""
        told = str(position) if position else None
        await self._db.write(Write(webhooks.CHANGE, {"run": run_id, "webhook": id, "told": told}))

    async def of_run(self, run_id: str) -> Sequence[Row[Any]]:
        return await self._db.read(webhooks.OF_RUN, run=run_id)

    async def pending(self) -> Sequence[Row[Any]]:
        return await self._db.read(webhooks.PENDING)
