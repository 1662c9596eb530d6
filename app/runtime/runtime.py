"""The one container. Protocols start, watch, decide and cancel runs through it."""

import asyncio
from collections.abc import AsyncGenerator, AsyncIterator, Iterator, Sequence
from contextlib import AsyncExitStack, aclosing, asynccontextmanager, contextmanager, suppress
from dataclasses import dataclass, replace
from functools import partial
from importlib import import_module
from importlib.util import find_spec
from typing import Any, NamedTuple

from sqlalchemy import Row

from app.agents.direct import DIRECT
from app.agents.models import Reserve
from app.catalog.catalog import Catalog
from app.catalog.entry import check
from app.catalog.library import Library
from app.core import tracing
from app.core.encoding import Json, digest, new_id, well_formed
from app.core.errors import Blocked, ConfigError, Conflict, NotFound, Unavailable
from app.core.events import ENDINGS, Logged, Position, Problem, Status, Usage
from app.core.identity import Identity
from app.core.settings import Settings
from app.db import chats, runs, spending
from app.db.database import Database, open_database
from app.db.writer import Write
from app.flow.outline import StepView, outline
from app.runtime.account import CHARGE, ChoreAccount
from app.runtime.admission import RunRequest, Ticket
from app.runtime.approvals import ApprovalManager
from app.runtime.chat import Chat, searchable
from app.runtime.duties import Duty, Name
from app.runtime.executor import MEND_SECONDS, Executor
from app.runtime.firing import fire_due
from app.runtime.orders import Admit, Cancel, Discard, Rename
from app.runtime.retention import sweep
from app.runtime.schedules import Schedules
from app.runtime.scheduling import schedule_tool
from app.runtime.screening import screened, screened_frontend, screened_value
from app.runtime.webhooks import Webhooks
from app.team.secret import Secret
from app.team.team import Team

MOST_WORDS = 20


@dataclass
class RunView:
    id: str
    chat_id: str
    agent: str
    status: Status
    output: Any
    error: Problem | None
    usage: Usage
    created_at: float
    updated_at: float
    feedback: Json | None = None


class Labelled(NamedTuple):
    run: RunView
    owed: bool
    """Its client was shown a pause, and not yet the ending."""


class Runtime:
    def __init__(self, settings: Settings, db: Database, library: Library) -> None:
        self.settings, self.db, self.library = settings, db, library
        self.team = Team(db, Secret(settings), lambda: library.catalog.config.rate_limits)
        library.redact.learn([self.team.secret.value])
        library.canary = self.team.secret.hash("canary")[:16]
        library.reserve, library.pool.vault = self._reserve, self.team.vault
        kind = import_module("app.runtime.cluster.executor").ClusterExecutor if db.shared else Executor
        self._executor: Executor = kind(settings, db, library, self.team)
        self.changes, self.metrics = self._executor.changes, self._executor.metrics
        self.schedules = Schedules(db, self.team.audit, self._executor.duties)
        library.toolbox.offer(schedule_tool(self.schedules))
        self.approvals = ApprovalManager(db, self._executor)
        self.webhooks = Webhooks(db)

    @classmethod
    @asynccontextmanager
    async def open(cls, settings: Settings, library: Library) -> AsyncIterator["Runtime"]:
        async with AsyncExitStack() as stack:
            if (clustered := bool(settings.temporal_address)) and not find_spec("temporalio"):
                raise ConfigError("NARTHEX_TEMPORAL_ADDRESS needs temporalio. Install narthex[cluster].")
            if clustered and not (settings.token and settings.secret_key):
                raise ConfigError(
                    "Set the same NARTHEX_TOKEN and NARTHEX_SECRET_KEY on every replica, or each makes its own."
                )
            db = await stack.enter_async_context(open_database(settings.database, shared=clustered))
            runtime = cls(settings, db, library)
            await runtime.team.audit.check_key(accept=settings.accept_new_secret_key)
            await stack.enter_async_context(library.open())
            await stack.enter_async_context(library.open_knowledge(db))
            if library.resumes:
                await stack.enter_async_context(runtime._executor.working(runtime._duties))
                await runtime._adopt("")
            stack.push_async_callback(runtime.drain)
            yield runtime

    @property
    def _duties(self) -> dict[Name, Duty]:
        return {
            "expiry": self.approvals.expire_due,
            "schedules": partial(fire_due, self),
            "outbox": self._executor.outbox.send_due,
            "retention": partial(sweep, self),
        }

    async def check(self) -> None:
        """Raises unless a new run could be taken."""
        await self._executor.check()

    async def drain(self) -> None:
        await self._executor.drain()

    async def reload(self, by: Identity) -> dict[str, list[str]]:
        """Read the operator's files again, and give the servers that were started, restarted and stopped."""
        changes = await self.library.reload()
        await self._adopt(by.owner)
        await self._executor.announce_reload()
        return changes

    async def _adopt(self, actor: str) -> None:
        audit, config = self.team.audit, self.library.catalog.config
        sections = {name: audit.hash_of(value) for name, value in config.model_dump(exclude_defaults=True).items()}
        servers = {name: audit.hash_of(server.entry.fingerprint) for name, server in self.library.pool.servers.items()}
        await audit.record("config_loaded", actor, sections=sections, servers=servers)
        await self.schedules.adopt(config.schedules)
        self._executor.duties.wake("retention")

    def _reserve(self, owner: str, chore: str) -> Reserve:
        return partial(self._executor.meter(ChoreAccount(self.db), owner, chore).reserve, chore)

    async def submit(self, request: RunRequest, catalog: Catalog | None = None) -> Ticket:
        """Store the message. Once this returns, its run will end, whatever happens to the caller."""
        catalog = catalog or self.library.catalog_of(request.owner)
        with tracing.span("submit", {"enduser.id": request.owner}):
            request = await self._screened(request)
            if not request.step:
                if (routed := catalog.route(request.agent, request.messages[-1].text)) != request.agent:
                    request = replace(request, agent=routed)
                await check(catalog, request.agent, request.frontend, request.messages[-1])
            request.trace = tracing.traceparent() if tracing.is_on() else None
            # A retry that names no chat must meet its first try in the same one.
            chat_id = request.chat_id or request.key or new_id()
            order = Admit(owner=request.owner, chat_id=chat_id, request=request, specs=catalog.source)
            run_id, chat_id, after = await self._executor.order(order)
            return Ticket(run_id, chat_id, Position(*after))

    async def _screened(self, request: RunRequest) -> RunRequest:
        guardrails, frontend = self.library.guardrails, replace(request.frontend, by_agent=request.by.role == "agent")
        if request.step == DIRECT:  # it is guarded as the tool call that it is
            return replace(request, frontend=frontend)
        try:
            messages = await screened(request.messages, guardrails, asking=True)
            return replace(request, messages=messages, frontend=await screened_frontend(frontend, guardrails))
        except Blocked as error:
            await self.team.audit.record("message_blocked", request.owner, rule=str(error).partition(": ")[2])
            raise

    async def screened_text(self, text: str) -> str:
        """One that is stored now, for a model to read later."""
        return str(await screened_value(text, self.library.guardrails))

    async def watch(self, owner: str, ticket: Ticket) -> AsyncGenerator[list[Logged]]:
        """The run's events, in batches, until it ends or the gateway stops."""
        feed, loaded = self._executor.feed(ticket.run_id), self._executor.loaded.get(ticket.run_id)
        if not (loaded and loaded.chat.owner == owner) and (await self._row(owner, ticket.run_id)).status in ENDINGS:
            feed.close()
        async with aclosing(feed.watch(ticket.after)) as batches:
            async for batch in batches:
                yield batch

    async def outline(self, run_id: str) -> list[Logged]:
        """The run's events about its steps, agents and plans, so far."""
        return await self._executor.feed(run_id).outline()

    async def steps(self, owner: str, run_id: str) -> dict[str, StepView]:
        """The run as its first step, and those below it so far."""
        run = await self.run(owner, run_id)
        times: Json = {"started_at": run.created_at, "ended_at": run.updated_at if run.status in ENDINGS else None}
        names: Json = {"step": run.agent, "parent": None, "title": run.agent, "agent": run.agent, "status": run.status}
        rows = await self.db.read(spending.OF_STEPS, run=run.id, input=digest(CHARGE))
        charges = [(row.path.partition("#")[0], Usage(**row.value)) for row in rows]
        root = StepView(**names | times | vars(run.usage))
        return await asyncio.to_thread(outline, root, await self.outline(run.id), charges)

    async def cancel(self, owner: str, run_id: str) -> RunView:
        if (row := await self._row(owner, run_id)).status not in ENDINGS:
            await self._executor.order(Cancel(owner=owner, chat_id=row.chat_id, run_id=run_id))
        run = await self.run(owner, run_id)
        if run.status != "cancelled":
            raise Conflict(f"The run had already {run.status}.")
        return run

    async def watched(self, run_id: str) -> bool:
        return await self._executor.is_present("watcher", run_id)

    @contextmanager
    def attending(self, run_id: str) -> Iterator[None]:
        """For a client whose run is to be abandoned when it has gone."""
        self._executor.attended.update([run_id])
        try:
            yield
        finally:
            self._executor.attended.subtract([run_id])
            if not self._executor.attended[run_id]:
                del self._executor.attended[run_id]

    def abandon(self, owner: str, run_id: str, after: float = 0) -> None:
        """The run's client has gone. Cancel it, unless another is attending by then or it is we who are stopping."""

        async def cancel() -> None:
            await asyncio.sleep(after)
            while not self._executor.draining and not await self._executor.is_present("client", run_id):
                with suppress(Unavailable):
                    with suppress(Conflict, NotFound):
                        await self.cancel(owner, run_id)
                    return
                await asyncio.sleep(MEND_SECONDS)

        self._executor.chore(cancel())

    async def run(self, owner: str, run_id: str) -> RunView:
        return self._view(await self._row(owner, run_id))

    async def runs(self, owner: str, chat_id: str | None, before: str, limit: int) -> list[RunView]:
        statement = runs.RECENT_IN_CHAT if chat_id else runs.RECENT
        rows = await self.db.read(statement, owner=owner, chat_id=chat_id, before=before, limit=limit)
        return [self._view(row) for row in rows]

    async def search(
        self,
        owner: str,
        chat_id: str | None,
        status: Status | None,
        since: float,
        before: tuple[float, str],
        limit: int,
    ) -> tuple[list[RunView], int]:
        """A page of the runs that have changed since a time, latest change first, and how many there are in all."""
        found = runs.search(owner, chat_id, status, since)
        ((total,),) = await self.db.read(runs.count(found))
        return [self._view(row) for row in await self.db.read(runs.page(found, before, limit))], total

    async def labelled(self, owner: str, label: str, *, prefix: bool = False) -> list[Labelled]:
        """The latest runs that were submitted with this label, or with one that begins with it."""
        rows = await self.db.read(runs.LABELLED_LIKE if prefix else runs.LABELLED, owner=owner, label=label)
        return [Labelled(self._view(row), bool(row.owed)) for row in rows]

    async def relabel(self, run_id: str, label: str | None) -> None:
        await self.db.write(Write(runs.CHANGE, {"run": run_id, "label": label}))

    async def mark_owed(self, run_id: str, owed: bool) -> None:
        await self.db.write(Write(runs.CHANGE, {"run": run_id, "owed": owed}))

    async def chat_in_doubt(self, owner: str, tool: str, arguments: Json) -> str | None:
        """A chat in which this very call began and has no known outcome."""
        row = await self.db.first(runs.IN_DOUBT, owner=owner, tool=tool, hash=digest(arguments))
        return row.id if row else None

    async def _row(self, owner: str, run_id: str) -> Row[Any]:
        if not (row := await self.db.first(runs.FIND, id=run_id, owner=owner)):
            raise NotFound(f"No run '{run_id}'. GET /runs lists them.")
        return row

    def _view(self, row: Row[Any]) -> RunView:
        unstored = self._executor.unstored_failures.get(row.id)
        status: Status = "failed" if unstored else row.status
        error = unstored or (row.error and Problem(**row.error))
        times = row.created_at, row.updated_at
        return RunView(
            row.id, row.chat_id, row.agent, status, row.output, error, Usage(**row.usage), *times, row.feedback
        )

    async def chats(self, owner: str, before: tuple[float, str], limit: int, sought: str = "") -> Sequence[Row[Any]]:
        found = chats.mentioning(searchable(well_formed(sought)).split()[:MOST_WORDS])
        return await self.db.read(found, owner=owner, time=before[0], key=before[1], limit=limit)

    @asynccontextmanager
    async def chat(self, owner: str, chat_id: str) -> AsyncIterator[Chat]:
        """To be read."""
        async with self._executor.view(owner, chat_id) as chat:
            if not chat.stored:
                raise _no_chat(chat_id)
            yield chat

    async def summary(self, owner: str, chat_id: str) -> Row[Any]:
        """The chat's own row."""
        if not (row := await self.db.first(chats.FIND, owner=owner, id=chat_id)):
            raise _no_chat(chat_id)
        return row

    async def rename(self, owner: str, chat_id: str, title: str) -> None:
        await self._executor.order(Rename(owner=owner, chat_id=chat_id, title=title))

    async def discard(self, owner: str, chat_id: str, idle_since: float | None = None) -> None:
        """Cancel the chat's runs and delete it, if it is there and, given a time, nothing has happened in it since."""
        await self._executor.order(Discard(owner=owner, chat_id=chat_id, idle_since=idle_since))


def _no_chat(chat_id: str) -> NotFound:
    return NotFound(f"No chat '{chat_id}'. GET /chats lists them.")
