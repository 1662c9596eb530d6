"""The graph, as the gateway sees it. A part of it catches up with its sources when it is asked about."""

import asyncio
import logging
import shutil
from collections.abc import Awaitable, Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from importlib import import_module
from typing import Any

from app.core.encoding import Json, new_id
from app.core.errors import Unavailable
from app.core.loading import importing
from app.core.settings import Settings
from app.db.database import Database
from app.knowledge.graph.schema import Source
from app.knowledge.spec import GraphSpec
from app.knowledge.working import WorkFailed

logger = logging.getLogger(__name__)

LONGEST_SECONDS, IDLE_SECONDS, AT_A_TIME = 3600, 600, 500
NO_SERVER = "A cluster has a graph only on a server. Set graph.store in narthex.yaml to falkordb or neo4j."


@dataclass
class Family:
    """The sources of one kind."""

    versions: Callable[[], Awaitable[Mapping[str, str]]]
    sources: Callable[[Sequence[str]], Awaitable[Sequence[Source]]]
    stamp: Callable[[], object] = new_id
    """While it stays the same, they have not changed."""


class Graph:
    _db: Database

    def __init__(self, settings: Settings, redact: Callable[[str], str]) -> None:
        self._settings, self._redact, self.spec = settings, redact, GraphSpec()
        self._folder = settings.data_dir.resolve() / "graph"
        self.families: dict[str, Family] = {}
        self.restore_code: Callable[[], Awaitable[None]] | None = None
        self._stamps: dict[str, object] = {}
        self._code_changes = 0
        self._workers: Any = None
        self._forgetting: asyncio.Task[None] | None = None

    def open(self, db: Database) -> None:
        self.spec.check(self._settings)
        self._db = db

    @property
    def exists(self) -> bool:
        return bool(self.spec.url or not self._db.shared)

    def outdate_code(self) -> None:
        self._code_changes += 1

    async def call(self, part: str, method: str, *arguments: Any) -> Any:
        """From within `ask`."""
        place = self.spec.store, self.spec.url, self._folder
        return await self._workers.do(LONGEST_SECONDS, "do", place, part, method, *arguments)

    async def ask(self, about: Sequence[str], part: str, method: str, *arguments: Any) -> Any:
        """Shielded, as a worker that is cancelled is killed."""
        return await asyncio.shield(self._ask(about, part, method, *arguments))

    async def _ask(self, about: Sequence[str], *job: Any) -> Any:
        if not self.exists:
            raise Unavailable(NO_SERVER)
        module = await importing(lambda: import_module("app.knowledge.workers"))
        async with self._db.exclusive("graph"):
            self._workers = self._workers or module.Workers(
                f"{__package__}.work", self._settings.environment, 1, IDLE_SECONDS
            )
            try:
                with suppress(module.WorkerEnded):
                    return await self._caught_up(about, job)
                logger.error("The graph is damaged, and is being made again.")
                await self._wipe()
                return await self._caught_up(about, job)
            except WorkFailed as cause:
                self._stamps.clear()
                raise Unavailable(self._redact(f"The graph can't be used, as {cause}.")) from None

    async def _caught_up(self, about: Sequence[str], job: Sequence[Any]) -> Any:
        if self._db.shared:
            await self._db.revisions.catch_up()
            if not await self.call("ledger", "take_turn"):
                self._stamps.clear()
        if "code" in about and (changes := self._code_changes) != self._stamps.get("code") and self.restore_code:
            await self.restore_code()
            self._stamps["code"] = changes
        for name in (name for name in about if name in self.families):
            if (stamp := (family := self.families[name]).stamp()) != self._stamps.get(name):
                stale = await self.call("ledger", "reconcile", name, await family.versions())
                for start in range(0, len(stale), AT_A_TIME):
                    await self.call("ledger", "put", name, await family.sources(stale[start : start + AT_A_TIME]))
                self._stamps[name] = stamp
        return await self.call(*job)

    async def _wipe(self) -> None:
        self._stamps.clear()
        await self._workers.close()
        await asyncio.to_thread(shutil.rmtree, self._folder, True)

    async def find(
        self, about: Sequence[str], holders: Sequence[str], kinds: Sequence[str], part: str, limit: int
    ) -> list[Json]:
        return list(await self.ask(about, "ledger", "find", holders, kinds, part, limit))

    async def get(self, about: Sequence[str], holders: Sequence[str], ids: Sequence[str]) -> list[Json]:
        return list(await self.ask(about, "ledger", "get", holders, ids))

    async def walk(
        self,
        holders: Sequence[str],
        nodes: Sequence[Json],
        kinds: Sequence[str],
        *,
        inward: bool,
        depth: int = 1,
        limit: int = 1000,
    ) -> list[Json]:
        ids = [node["id"] for node in nodes]
        return list(await self.ask((), "ledger", "walk", holders, ids, kinds, inward, depth, limit)) if ids else []

    def forget_soon(self) -> None:
        """Something was deleted. No query would find it, but it should not wait for one to be dropped."""
        if not self._forgetting:
            self._forgetting = asyncio.create_task(self._forget())

    async def _forget(self) -> None:
        await asyncio.sleep(1)
        self._forgetting = None
        with suppress(Unavailable):
            await self._drop_deleted()

    async def _drop_deleted(self) -> None:
        if self.spec.url if self._db.shared else await asyncio.to_thread(self._folder.exists):
            await self.get(("memories", "runs"), (), ())

    async def purge(self) -> None:
        """Take what was deleted off the disk. LadybugDB keeps it in its free space, so its file is made again."""
        if self.spec.url:
            try:
                await self._drop_deleted()
            except Unavailable as error:
                logger.warning("What was deleted will leave the graph when that is next used. %s", error)
        elif self.exists:
            async with self._db.exclusive("graph"):
                self._stamps.clear()
                if self._workers:
                    await self._workers.close()
                await asyncio.to_thread(self._remove_file)

    def _remove_file(self) -> None:
        for file in sorted(self._folder.glob("graph.lbug*"), reverse=True):  # its log first
            file.unlink()

    async def close(self) -> None:
        if self._forgetting:
            self._forgetting.cancel()
        if self._workers:
            await self._workers.close()
