"""Where runs execute: as tasks of this process, one at a time in each chat."""

import asyncio
import logging
from collections import Counter
from collections.abc import AsyncIterator, Coroutine, Mapping
from contextlib import AbstractAsyncContextManager, asynccontextmanager, suppress
from typing import TYPE_CHECKING, Any, Literal
from weakref import WeakValueDictionary

from cachetools import LRUCache

from app.catalog.library import Library
from app.core import tracing
from app.core.encoding import dumps
from app.core.errors import Blocked, NarthexError, ReplayError, StorageError, Unavailable, innermost
from app.core.events import Logged, Position, Problem, RunFinished, RunResumed
from app.core.settings import Settings
from app.core.verdicts import ALLOWED
from app.db import marks, runs
from app.db.database import Database, patient
from app.guardrails.guardrails import Guardrails
from app.runtime.changes import Changes
from app.runtime.chat import Chat
from app.runtime.duties import Duties, Duty, Name
from app.runtime.feed import Feed
from app.runtime.metrics import Metrics
from app.runtime.outbox import Outbox
from app.runtime.requests import link_to
from app.runtime.run import LoadedRun
from app.team.meter import Account, Meter
from app.team.team import Team

if TYPE_CHECKING:
    from app.runtime.orders import Order

logger = logging.getLogger(__name__)

WARM_BYTES = 16 * 2**20
CROWD = 200  # with this many runs loaded, one that only waits is unloaded at once
MAX_STALLS = 3
MEND_SECONDS = 1

Presence = Literal["watcher", "client", "worker"]


class Executor:
    """Whoever changes a chat's runs does so inside `hold`, and ends with `advance`."""

    def __init__(self, settings: Settings, db: Database, library: Library, team: Team) -> None:
        self.settings, self.db, self.library, self._redact = settings, db, library, library.redact
        self.team, self.changes = team, Changes(db.notices)
        self.loaded: dict[str, LoadedRun] = {}
        self.unstored_failures: dict[str, Problem] = {}
        self.draining = False
        self.attended: Counter[str] = Counter()
        self.duties, self.outbox, self.metrics = Duties(), Outbox(db, library), Metrics()
        self._chats: WeakValueDictionary[tuple[str, str], Chat] = WeakValueDictionary()
        self._warm: LRUCache[tuple[str, str], Chat] = LRUCache(WARM_BYTES, getsizeof=lambda chat: chat.weight + 4096)
        self._feeds: WeakValueDictionary[str, Feed] = WeakValueDictionary()
        self._chores: set[asyncio.Task[None]] = set()

    def feed(self, run_id: str) -> Feed:
        feed = self._feeds[run_id] = self._feeds.get(run_id) or self._new_feed(run_id)
        if self.draining and run_id not in self.loaded:
            feed.close()
        return feed

    def _new_feed(self, run_id: str) -> Feed:
        return Feed(self.db, run_id)

    async def is_present(self, who: Presence, run_id: str) -> bool:
        """Whether anyone is watching the run, or is the client whose leaving would abandon it."""
        return self._is_here(who, run_id)

    def _is_here(self, who: Presence, run_id: str) -> bool:
        return run_id in self.attended if who == "client" else bool((feed := self._feeds.get(run_id)) and feed.watched)

    async def order(self, order: "Order") -> Any:
        """It is carried out whole, whatever happens to the caller."""
        return await asyncio.shield(self.carry_out(order))

    async def carry_out(self, order: "Order") -> Any:
        async with self.hold(order.owner, order.chat_id) as chat:
            try:
                return await order.carry_out(self, chat)
            except Unavailable:  # the database may have gone between one run's end and the next one's start
                self.chore(self._resume(order.owner, order.chat_id, after=MEND_SECONDS))
                raise

    def view(self, owner: str, chat_id: str) -> AbstractAsyncContextManager[Chat]:
        """The chat, only to be read."""
        return self.hold(owner, chat_id)

    @asynccontextmanager
    async def working(self, duties: Mapping[Name, Duty]) -> AsyncIterator[None]:
        """Go on with what was left unfinished, and keep the duties."""
        keeping = asyncio.create_task(self.duties.keep(duties))
        try:
            await self.resume_all()
            yield
        finally:
            keeping.cancel()

    async def announce_reload(self) -> None:
        """So that any other replicas read the operator's files again too."""

    async def check(self) -> None:
        """Raises unless a new run could be taken."""
        if self.draining:
            raise Unavailable("The gateway is shutting down. Try again in a moment.")
        await self.db.read(marks.FIND, name="")
        if self.db.writer.away:
            raise Unavailable("The database can't be written. The log says why.")

    @property
    def guardrails(self) -> Guardrails:
        return self.library.guardrails

    def link(self, request_id: str) -> str:
        return link_to(str(self.settings.public_url or self.settings.url).rstrip("/"), request_id)

    def meter(self, account: Account, owner: str, agent: str) -> Meter:
        config = self.library.catalog.config
        return Meter(self.team.ledger, account, owner, agent, config.budgets, config.prices)

    @asynccontextmanager
    async def hold(self, owner: str, chat_id: str) -> AsyncIterator[Chat]:
        key = owner, chat_id
        chat = self._chats[key] = self._chats.get(key) or Chat(owner, chat_id)
        async with chat.lock:
            if chat.stale:
                for run in self._loaded_in(chat):
                    await self._unload(run)
                await chat.load(self.db)
            yield chat
        self._warm.pop(key, None)
        if chat.stored and chat.weight < WARM_BYTES / 2:
            self._warm[key] = chat

    async def load(self, chat: Chat, run_id: str) -> LoadedRun:
        if run_id not in self.loaded:
            (row,) = await self.db.read(runs.FIND, id=run_id, owner=chat.owner)
            catalog = self.library.pinned(chat.owner, row.specs)
            run = self.loaded[run_id] = await LoadedRun.restore(self, chat, catalog, row)
            if problem := self.unstored_failures.get(run_id):  # its watchers were told, so nothing may revive it
                run.end("failed", error=problem)
        return self.loaded[run_id]

    async def advance(self, chat: Chat) -> None:
        """Set the chat's first run going, unless it is going or waiting. Runs that can't go are not kept in memory."""
        while (run_id := chat.front) and chat.runs[run_id] != "waiting" and not self.draining:
            run = await self.load(chat, run_id)
            if run.task:
                break
            if run.status == "running":
                self._count_restart(run)
            elif run.status == "queued":
                run.admit_messages()
                run.set_status("running")
            await (self._retire(run) if run.ending else self.start(run))
        for idle in self._loaded_in(chat):
            if not idle.task:
                await self._unload(idle)

    def _loaded_in(self, chat: Chat) -> list[LoadedRun]:
        return [self.loaded[id] for id in chat.runs if id in self.loaded]

    def _count_restart(self, run: LoadedRun) -> None:
        if run.stalls >= MAX_STALLS:
            detail = f"The run got no further in {MAX_STALLS} restarts, so it was given up."
            run.end("failed", error=Problem(ReplayError.code, detail))
        else:
            run.stalls += 1
            run.emit(run.agent, RunResumed())

    async def start(self, run: LoadedRun) -> None:
        """Commit what is staged, and then execute."""
        await run.log.commit()
        if not run.task and not self.draining:
            run.task = asyncio.create_task(self._drive(run), name=f"run {run.id}")

    async def _drive(self, run: LoadedRun) -> None:
        tracing.current_run.set(run.id)
        patient.set(True)
        about = {"narthex.run.id": run.id, "gen_ai.conversation.id": run.chat.id, "enduser.id": run.chat.owner}
        try:
            with tracing.span(
                f"invoke_workflow {run.agent}", {tracing.OPERATION: "invoke_workflow", **about}, run.trace or ""
            ):
                output = await run.perform()
        except (Exception, SystemExit, asyncio.CancelledError) as error:
            if not run.halting:
                run.end("failed", error=self._explain(run, error))
        else:
            run.end("completed", output)
        if run.ending:
            self.chore(self._finish(run))

    def _explain(self, run: LoadedRun, error: BaseException) -> Problem:
        error = innermost(error)
        if isinstance(error, NarthexError):
            logger.warning("Run %s failed: %s", run.id, error)
            code, detail = error.code, str(error)
        else:
            logger.error("Run %s failed", run.id, exc_info=error)
            code, detail = NarthexError.code, f"{type(error).__name__}: {error}"
        # An error may quote a model or a tool. A guardrail's own names its rule.
        finding = ALLOWED if isinstance(error, Blocked) else run.guardrails.sieves["output"].check(detail)
        return Problem(
            code, "A guardrail withheld the cause." if finding.action == "block" else self._redact(finding.of(detail))
        )

    async def _finish(self, run: LoadedRun, *, cancel: bool = False) -> None:
        async with self.hold(run.chat.owner, run.chat.id) as chat:
            if self.loaded.get(run.id) is run and (run.ending or cancel):
                await self.cancel(chat, run.id)
                await self.advance(chat)

    async def cancel(self, chat: Chat, run_id: str) -> None:
        """End a live run. One that has just ended by itself keeps that ending."""
        run = await self.load(chat, run_id)
        if not run.ending:
            await run.halt()
            run.end("cancelled")
        await self._retire(run)

    async def _retire(self, run: LoadedRun) -> None:
        await run.log.seal()
        self._forget(run)
        del run.chat.runs[run.id]
        self.unstored_failures.pop(run.id, None)
        if run.status != "completed":
            run.stop_remote_work()

    async def _unload(self, run: LoadedRun) -> None:
        await run.halt()
        with suppress(NarthexError):  # `on_failure` has heard of it
            await run.log.seal()
        self._forget(run)

    def _forget(self, run: LoadedRun) -> None:
        self.loaded.pop(run.id, None)
        if run.unload_timer:
            run.unload_timer.cancel()

    def on_waiting(self, run: LoadedRun) -> None:
        if run.superseded:
            self.chore(self._finish(run, cancel=True))
        if run.unload_timer:
            run.unload_timer.cancel()
        patience = self.settings.unload_seconds if len(self.loaded) < CROWD else 0
        run.unload_timer = asyncio.get_running_loop().call_later(patience, lambda: self.chore(self._park(run)))

    async def _park(self, run: LoadedRun) -> None:
        async with self.hold(run.chat.owner, run.chat.id):
            in_flight = any(request.in_flight for request in run.requests.open)
            if self.loaded.get(run.id) is run and run.status == "waiting" and not in_flight:
                await self._unload(run)

    def on_failure(self, run: LoadedRun, error: NarthexError) -> None:
        """A commit failed, so memory is ahead of the database. Throw the memory away."""
        logger.error("Run %s: %s", run.id, error)
        if not run.stored_status and run.chat.front != run.id:  # it never joined the queue, so spare the run ahead
            run.chat.forget(run.id)
            self._forget(run)
            return
        run.chat.stale = True
        run.interrupt()
        # Another replica would not know of a failure that isn't stored, so in a cluster the run waits for room.
        is_lost = run.task and run.stored_status == "running" and not (self.db.shared or isinstance(error, Unavailable))
        if is_lost and run.id not in self.unstored_failures:
            problem = self.unstored_failures[run.id] = Problem(StorageError.code, str(error))
            # The one event that is sent before it is stored: a watcher must not wait for a disk to be emptied.
            ending = RunFinished("failed", None, problem, run.usage)
            position = Position(run.attempt, run.log.position.number + 1)
            run.feed.publish(Logged(position, run.agent, ending, dumps({"step": run.agent, **vars(ending)})))
        self.chore(self._resume(run.chat.owner, run.chat.id, after=MEND_SECONDS))

    async def resume_all(self) -> None:
        for row in await self.db.read(runs.TO_RESUME):
            self.chore(self._resume(row.owner, row.chat_id))

    async def _resume(self, owner: str, chat_id: str, after: float = 0) -> None:
        patient.set(True)
        await asyncio.sleep(after)
        async with self.hold(owner, chat_id) as chat:
            await self.advance(chat)

    def chore(self, work: Coroutine[Any, Any, None]) -> None:
        task = asyncio.create_task(work)
        self._chores.add(task)
        task.add_done_callback(self._chore_done)

    def _chore_done(self, task: asyncio.Task[None]) -> None:
        self._chores.discard(task)
        if not task.cancelled() and (error := task.exception()) and not isinstance(error, StorageError):
            logger.error("A run could not be moved on", exc_info=error)

    async def drain(self) -> None:
        """Give working runs a moment to finish, and leave the rest for the next start."""
        self.draining = True
        with suppress(TimeoutError):
            async with asyncio.timeout(self.settings.drain_seconds):
                while any(run.task and run.status == "running" for run in self.loaded.values()):  # noqa: ASYNC110
                    await asyncio.sleep(0.05)
        self.db.writer.give_up_waiting()
        for run in self.loaded.values():
            if run.stalls and not run.log.sealed:  # it is not this run that has brought the process down
                run.stalls -= 1
                run.log.stage()
        await asyncio.gather(*map(self.unload_all, {run.chat for run in self.loaded.values()}))
        for task in self._chores:
            task.cancel()
        for feed in list(self._feeds.values()):
            feed.close()
        self.changes.close()

    async def unload_all(self, chat: Chat) -> None:
        async with chat.lock:
            for run in self._loaded_in(chat):
                await self._unload(run)
            chat.stale = True
