"""One request that a run serves: its progress, its questions and its result."""

import asyncio
import time
from contextlib import suppress
from typing import Any, cast

import mcp_types as mcp
from mcp.server.context import ServerRequestContext
from mcp.shared.exceptions import MCPError
from mcp.shared.message import ServerMessageMetadata
from mcp_types.version import MODERN_PROTOCOL_VERSIONS
from pydantic import BaseModel, TypeAdapter, ValidationError

from app.agents.direct import DIRECT
from app.api.common import Identified, base_url
from app.core import events
from app.core.encoding import Json, digest
from app.core.errors import Invalid, NotFound, Unavailable
from app.core.questions import Decision
from app.protocols.asking import wording
from app.protocols.following import Batch, converse
from app.protocols.mcp.questions import answer_to, input_request
from app.protocols.mcp.tools import COLLECT, result_of
from app.runtime.admission import Ticket
from app.runtime.approvals import Answer
from app.runtime.requests import Request, link_to
from app.tools.mcp.exchange import RELAYED, wire

Context = ServerRequestContext[Any, Any]

LEVELS = ("debug", "info", "notice", "warning", "error", "critical", "alert", "emergency")
SERVER_REQUEST: TypeAdapter[Any] = TypeAdapter(mcp.ElicitRequest | mcp.CreateMessageRequest | mcp.ListRootsRequest)
WRITING_SECONDS = 2


class Paused(Exception):
    def __init__(self, requests: list[Request]) -> None:
        self.requests = requests


class Exchange:
    def __init__(self, caller: Identified, ctx: Context, params: Any, log_level: str | None) -> None:
        self._caller, self._ctx, self._approvals = caller, ctx, caller.runtime.approvals
        self._stateless = ctx.protocol_version in MODERN_PROTOCOL_VERSIONS
        self._state: str | None = params.request_state
        self._call = digest(*(getattr(params, key, None) or None for key in ("name", "uri", "arguments")))
        self._responses = {key: wire(response) for key, response in (params.input_responses or {}).items()}
        self._level = (ctx.meta or {}).get(mcp.LOG_LEVEL_META_KEY) if self._stateless else log_level or "info"
        self._capabilities = wire(ctx.session.client_capabilities or mcp.ClientCapabilities())
        self._dismissed: set[str] = set()
        self._waiting: list[Request] = []
        self._agent = ""
        self._reports, self._reported_at = 0, time.monotonic()
        self._patient = False
        self.asked = False

    @property
    def relayed_capabilities(self) -> Json:
        return {name: {} for name, _ in RELAYED.values() if name in self._capabilities}

    async def resume(self) -> Ticket | None:
        """On 2026-07-28 a client calls again with its answers, and with the ids of the requests as its state."""
        if not self._state:
            return None
        call, *ids = self._state.split(",")[:1000]
        requests = []
        with suppress(NotFound):
            requests = [await self._approvals.find(self._caller.owner, id) for id in ids]
        if call != self._call or not requests:
            raise Invalid("requestState: send it back exactly as it came, with the same call.")
        self._agent, self.asked = requests[0].step.partition("/")[0], True
        await self._decide(requests)
        self._responses = {}
        return Ticket.resuming(requests)

    async def _decide(self, requests: list[Request]) -> bool:
        answered = [r for r in requests if self._key(r) in self._responses and self._input_request(r)]
        answers = [answer_to(request, self._responses.pop(self._key(request))) for request in answered]
        self._dismissed.update(request.id for request, answer in zip(answered, answers, strict=True) if not answer)
        return await self._caller.decide([answer for answer in answers if answer])

    def _key(self, request: Request) -> str:
        """A server's own question keeps its key. An approval's is its id, so none can be given in advance."""
        return (self._agent == DIRECT and request.question.key) or request.id

    async def outcome(self, ticket: Ticket, agent: str | None = None) -> Json:
        """Has `result`, `error` or `failure` if the run has ended, and else `input` or `pending`."""
        self._agent = agent or self._agent
        ids = {"run_id": ticket.run_id, "chat_id": ticket.chat_id}
        try:
            return result_of(self._agent, ids, await converse(self._caller, ticket, self._show, self._ask))
        except Paused as pause:
            return self._paused(ids, pause.requests)
        except Unavailable:  # the gateway is stopping, and the run will go on
            return self._pending(ids, [])
        except asyncio.CancelledError:
            # Hanging up is how a stateless client cancels. A session that merely ends cancels nothing.
            if not self._patient and (
                self._stateless or cast(Any, self._ctx.session)._request_outbound.cancel_requested.is_set()
            ):
                self._caller.runtime.abandon(self._caller.owner, ticket.run_id)
            raise

    async def collect(self, run_id: str, seconds: float) -> Json:
        run = await self._caller.runtime.run(self._caller.owner, run_id)
        requests, self._patient = await self._approvals.of_run(run.id), True
        ticket = Ticket.resuming(requests) if requests else Ticket(run.id, run.chat_id)
        with suppress(TimeoutError):
            async with asyncio.timeout(max(seconds, 1)):
                return await self.outcome(ticket, run.agent)
        still_open = [request for request in await self._approvals.of_run(run.id) if not request.decision]
        return self._pending({"run_id": run.id, "chat_id": run.chat_id}, still_open)

    async def _show(self, batch: Batch) -> None:
        for logged in batch.events:
            await self._report(logged.event)
        self._waiting = batch.waiting
        if not batch.waiting:
            return
        self.asked = True
        if self._stateless and await self._decide(batch.waiting):  # a server that keeps no state was answered already
            return
        askable = any(self._input_request(request) for request in batch.waiting)
        if self._stateless if askable else not self._patient:
            raise Paused(batch.waiting)

    async def _report(self, event: events.Event) -> None:
        session = self._ctx.session
        match event:
            case events.ToolProgress(level=str() as level) if self._level in LEVELS[: LEVELS.index(level) + 1]:
                params = mcp.LoggingMessageNotificationParams.model_validate({"level": level, "data": event.message})
                await session.send_notification(mcp.LoggingMessageNotification(params=params), self._ctx.request_id)
            case events.ToolProgress(progress=int() | float() as progress):
                await session.report_progress(progress, event.total, event.message)
            case events.RunStarted() if self._agent != DIRECT:
                await self._count("Started")
            case events.ToolCall() if self._agent != DIRECT:
                await self._count(f"Calling {event.tool}")
            case events.TextDelta() | events.ThinkingDelta() if time.monotonic() - self._reported_at > WRITING_SECONDS:
                await self._count("Writing")

    async def _count(self, message: str) -> None:
        self._reports, self._reported_at = self._reports + 1, time.monotonic()
        await self._ctx.session.report_progress(self._reports, None, message)

    def _input_request(self, request: Request) -> Json | None:
        passed_over = request.id in self._dismissed or request.bars(self._caller.identity)
        return None if passed_over else input_request(request, self._capabilities)

    async def _ask(self, request: Request) -> None:
        if self._stateless or not (asked := self._input_request(request)):
            return
        metadata = ServerMessageMetadata(related_request_id=self._ctx.request_id)
        with suppress(MCPError, ValidationError, Invalid):
            response = await self._ctx.session.send_request(
                SERVER_REQUEST.validate_python(asked), _Response, None, metadata
            )
            if answer := answer_to(request, wire(response)):
                await self._caller.decide([answer])
                return
        if request.question.kind == "frontend":  # nobody else could answer it
            await self._caller.decide([Answer(request, Decision("deny"))])
            return
        self._dismissed.add(request.id)
        if self._waiting and not any(map(self._input_request, self._waiting)):
            raise Paused(self._waiting)

    def _paused(self, ids: Json, requests: list[Request]) -> Json:
        asked = {request.id: (self._key(request), self._input_request(request)) for request in requests}
        if not (inputs := {key: input for key, input in asked.values() if input}):
            return self._pending(ids, requests)
        return {"input": {"inputRequests": inputs, "requestState": ",".join([self._call, *asked])}}

    def _pending(self, ids: Json, requests: list[Request]) -> Json:
        assert self._ctx.request
        url = base_url(self._ctx.request)
        lines = [f"{wording(r)}\nA person must decide request {r.id} at {link_to(url, r.id)}" for r in requests]
        again = f'Do not repeat the call. To get its result, call {COLLECT} with {{"run_id": "{ids["run_id"]}"}}.'
        facts = {**ids, "status": "waiting" if requests else "running", "request_ids": [r.id for r in requests]}
        return {"pending": facts, "failure": "\n".join(["This is not done yet.", *lines, again])}


class _Response(BaseModel, extra="allow"):
    pass
