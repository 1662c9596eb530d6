"""The gateway inside another program, with or without HTTP."""

from collections.abc import AsyncIterator, Mapping
from contextlib import AsyncExitStack, aclosing, asynccontextmanager
from functools import cached_property
from typing import Any

from fastapi import FastAPI

from app.agents.models import Choice
from app.api.common import Identified, client_id
from app.catalog.entry import VALUE
from app.catalog.library import Library
from app.catalog.loader import config_from
from app.catalog.plugins import Plugin
from app.core.encoding import Json, as_text, plain
from app.core.errors import Conflict, error_for
from app.core.events import Logged, RunFinished
from app.core.identity import ADMIN, OPERATOR
from app.core.messages import Message
from app.core.questions import Decision
from app.core.redaction import Redactor
from app.core.settings import Settings
from app.main import create_app
from app.protocols.following import follow
from app.runtime.admission import RunRequest, Ticket
from app.runtime.approvals import Answer
from app.runtime.runtime import Runtime


class Narthex:
    """`steps` are known by name, so that a run of one can go on after a restart. `config` replaces narthex.yaml."""

    runtime: Runtime

    def __init__(
        self,
        settings: Settings | None = None,
        *,
        model: Choice | None = None,
        config: Json | None = None,
        steps: Mapping[str, Any] | None = None,
    ) -> None:
        self._settings = settings or Settings.load()
        given = None if config is None else config_from(config)
        self._library = Library(self._settings, Redactor(), model, config=given, plugin=Plugin(steps=steps or {}))
        self._stack = AsyncExitStack()

    async def __aenter__(self) -> "Narthex":
        self.runtime = await self._stack.enter_async_context(Runtime.open(self._settings, self._library))
        return self

    async def __aexit__(self, *_: object) -> None:
        await self._stack.aclose()

    @cached_property
    def app(self) -> FastAPI:
        """To be mounted in an application that has `lifespan` as its own, or enters it."""
        return create_app(self._settings, self._library)

    @asynccontextmanager
    async def lifespan(self, _host: object = None) -> AsyncIterator[None]:
        async with self.app.router.lifespan_context(self.app):
            self.runtime = self.app.state.runtime
            yield

    async def start(self, name: str, input: Any, *, chat_id: str | None = None) -> str:
        """Gives the id of the run, once it is stored."""
        message = Message.user(as_text(input))
        message.body.metadata = None if isinstance(input, str) else {VALUE: plain(input)}
        request = RunRequest(
            by=OPERATOR, agent=name, chat_id=chat_id and client_id("chat_id", chat_id), messages=[message]
        )
        return (await self.runtime.submit(request)).run_id

    async def events(self, run_id: str) -> AsyncIterator[Logged]:
        """From the run's start to its end. Each has a `step` and an `event`."""
        async with aclosing(follow(Identified(self.runtime, OPERATOR), Ticket(run_id, ""))) as batches:
            async for batch in batches:
                for logged in batch.events:
                    yield logged

    async def result(self, run_id: str) -> Any:
        """Wait for the run's output. If it fails, its error is raised."""
        endings = [logged.event async for logged in self.events(run_id) if isinstance(logged.event, RunFinished)]
        if (ending := endings[0]).status != "completed":
            raise error_for(ending.error.code, ending.error.detail) if ending.error else Conflict("It was cancelled.")
        return ending.output

    async def run(self, name: str, input: Any, *, chat_id: str | None = None) -> Any:
        return await self.result(await self.start(name, input, chat_id=chat_id))

    async def decide(self, request_id: str, approved: bool, **more: Any) -> None:
        """`more` may be `arguments`, `feedback` or `content`."""
        request = await self.runtime.approvals.find(ADMIN, request_id)
        await self.runtime.approvals.decide(
            OPERATOR, Answer(request, Decision("approve" if approved else "deny", **more))
        )

    async def cancel(self, run_id: str) -> None:
        await self.runtime.cancel(ADMIN, run_id)
