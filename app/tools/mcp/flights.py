"""The calls that are in flight on one session, and what the server asks or says meanwhile."""

import asyncio
import time
from collections.abc import AsyncIterator, Coroutine
from contextlib import asynccontextmanager
from dataclasses import dataclass, field
from typing import Any

import mcp_types as mcp

from app.core.encoding import as_text, new_id
from app.core.errors import NarthexError
from app.core.events import ToolProgress
from app.core.redaction import Redactor
from app.tools.mcp.exchange import SAMPLING, ask_caller, elicit, sample, wire
from app.tools.tool import Invocation, Sampler


@dataclass(eq=False)
class Flight:
    invocation: Invocation
    deadline: asyncio.Timeout
    questions: set[asyncio.Task[Any]] = field(default_factory=set)


class Flights:
    def __init__(self, seconds: float, sampler: Sampler, redact: Redactor) -> None:
        self.seconds, self._sampler, self._redact = seconds, sampler, redact
        self._flights: list[Flight] = []
        self._abandoned: dict[str, float] = {}  # owners whose calls the server may still be working on

    def __bool__(self) -> bool:
        return bool(self._flights)

    @asynccontextmanager
    async def flying(self, invocation: Invocation) -> AsyncIterator[None]:
        async with asyncio.timeout(self.seconds) as deadline:
            self._flights.append(flight := Flight(invocation, deadline))
            try:
                yield
            except asyncio.CancelledError:
                self._abandoned[invocation.run.owner] = time.monotonic() + self.seconds
                raise
            finally:
                self._flights.remove(flight)
                for question in flight.questions:
                    question.cancel()
                if flight.questions:
                    await asyncio.wait(flight.questions)

    def _sole(self) -> Flight | None:
        """The handshake revisions don't say which call a request is for, and a guess could reach the wrong owner."""
        owners = {owner for owner, until in self._abandoned.items() if until > time.monotonic()}
        sole = len(self._flights) == 1 and owners <= {self._flights[0].invocation.run.owner}
        return self._flights[0] if sole and not self._flights[0].deadline.expired() else None

    async def _ask(self, flight: Flight, asking: Coroutine[Any, Any, Any], unanswered: Any) -> Any:
        """The call's clock stops until the answer comes."""
        question = asyncio.create_task(asking)
        flight.questions.add(question)
        flight.deadline.reschedule(None)
        try:
            await asyncio.wait([question])
        finally:
            question.cancel()
            flight.questions.discard(question)
            if flight in self._flights and not flight.questions:
                flight.deadline.reschedule(asyncio.get_running_loop().time() + self.seconds)
        return unanswered if question.cancelled() else question.result()

    async def elicit(self, context: Any, params: mcp.ElicitRequestParams) -> Any:
        if not (flight := self._sole()):
            return mcp.ElicitResult(action="decline")
        asking = elicit(flight.invocation, f"input.{new_id()}", params, in_flight=True)
        return await self._ask(flight, asking, mcp.ElicitResult(action="cancel"))

    async def sample(self, context: Any, params: mcp.CreateMessageRequestParams) -> Any:
        if not self._flights:
            return mcp.ErrorData(code=mcp.INVALID_REQUEST, message="Sampling is offered only during a tool call.")
        if (flight := self._sole()) and (relay := flight.invocation.relay) and "sampling" in relay.capabilities:
            request = {"method": SAMPLING, "params": wire(params)}
            asking = ask_caller(flight.invocation, f"input.{new_id()}", request, in_flight=True)
            refusal = mcp.ErrorData(code=mcp.INVALID_REQUEST, message="The client gave no answer.")
            return await self._ask(flight, asking, None) or refusal
        try:
            return await sample(self._sampler, self._flights[0].invocation.run, params)
        except NarthexError as error:
            return mcp.ErrorData(code=mcp.INTERNAL_ERROR, message=f"The model gave no answer: {error.code}.")

    async def log(self, params: mcp.LoggingMessageNotificationParams) -> None:
        if (flight := self._sole()) and flight.invocation.relay:
            line = self._redact(as_text(params.data))
            flight.invocation.run.emit(ToolProgress(flight.invocation.call.id, line, level=params.level))
