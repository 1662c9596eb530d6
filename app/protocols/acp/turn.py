"""Shows one run to an editor, and asks it what the run needs to know."""

import asyncio
from collections.abc import Collection, Iterator
from contextlib import suppress
from typing import Any

from acp import Client, RequestError
from acp import schema as acp
from pydantic import ValidationError

from app.api.common import Identified
from app.core import events
from app.core.encoding import dumps, new_id
from app.core.errors import Invalid
from app.core.events import Logged, RunFinished
from app.core.questions import Decision, Remember
from app.protocols.acp import content
from app.protocols.acp.steps import Steps
from app.protocols.asking import flat_form, invitation
from app.protocols.following import Batch, Spoken, converse
from app.runtime.admission import Ticket
from app.runtime.approvals import Answer
from app.runtime.requests import Request

CANCEL_SECONDS = 0.25  # for the cancel that may be the reason why a question got no answer
ONCE = [
    acp.PermissionOption(option_id="allow", name="Allow", kind="allow_once"),
    acp.PermissionOption(option_id="deny", name="Deny", kind="reject_once"),
]
ALWAYS = [
    acp.PermissionOption(option_id="chat", name="Always allow in this chat", kind="allow_always"),
    acp.PermissionOption(option_id="owner", name="Always allow in every chat", kind="allow_always"),
]
REMEMBERED = {"chat": Remember(scope="chat"), "owner": Remember(scope="owner")}


class Turn:
    def __init__(
        self, caller: Identified, editor: Client, ticket: Ticket, base_url: str, forms: bool, held: Collection[str] = ()
    ) -> None:
        """`held` are the ids of the messages that the editor has been shown already."""
        self._caller, self._editor, self._ticket, self._base_url = caller, editor, ticket, base_url
        self._forms, self._held = forms, held
        self._spoken = Spoken()
        self._steps = Steps(ticket.run_id)

    async def play(self) -> RunFinished:
        return await converse(self._caller, self._ticket, self._show, self._ask)

    async def _show(self, batch: Batch) -> None:
        for logged in batch.events:
            if getattr(logged.event, "message_id", None) not in self._held:
                for update in (*self._steps.updates(logged), *self._updates(logged)):
                    await self._editor.session_update(self._ticket.chat_id, update)
        for plan in self._steps.plan():
            await self._editor.session_update(self._ticket.chat_id, plan)

    def _updates(self, logged: Logged) -> Iterator[Any]:
        match event := self._spoken(logged):
            case events.TextDelta():
                yield content.said(event.message_id, event.text)
            case events.ThinkingDelta():
                yield content.thought(event.message_id, event.text)
            case events.ToolCall():
                yield content.call_started(event.tool_call_id, event.tool, event.arguments)
            case events.ToolResult():
                yield content.call_ended(event.tool_call_id, event.status, event.content)

    async def _ask(self, request: Request) -> None:
        if request.question.kind == "frontend":
            return
        has_form = request.question.kind == "input" and request.question.schema
        with suppress(RequestError, ValidationError, Invalid):
            ask = self._fill_in if has_form else self._permit
            if not request.bars(self._caller.identity) and (answer := await ask(request)):
                await self._caller.decide([answer])
                return
        await asyncio.sleep(CANCEL_SECONDS)
        # The editor can't ask this, or its answer doesn't fit, so the person gets a link.
        words = content.said(new_id(), invitation(self._base_url, request))
        await self._editor.session_update(self._ticket.chat_id, words)

    async def _permit(self, request: Request) -> Answer | None:
        asked = request.question
        call = acp.ToolCallUpdate(
            tool_call_id=asked.tool_call_id or request.id, title=asked.message, raw_input=asked.arguments
        )
        if asked.kind == "tool":  # not every editor shows the raw input
            shown = content.text(f"    {dumps(asked.arguments)}")
            call.content = [acp.ContentToolCallContent(type="content", content=shown)]
        options = [ONCE[0], *(ALWAYS if asked.fingerprint else ()), ONCE[1]]
        outcome = (await self._editor.request_permission(self._ticket.chat_id, call, options)).outcome
        if not isinstance(outcome, acp.AllowedOutcome):  # the turn was cancelled, or the editor's dialog has gone
            return None
        if outcome.option_id not in (option.option_id for option in options):
            return None
        decision = Decision("deny" if outcome.option_id == "deny" else "approve")
        return Answer(request, decision, REMEMBERED.get(outcome.option_id))

    async def _fill_in(self, request: Request) -> Answer | None:
        if not (self._forms and (form := flat_form(request))):
            return None
        mode = acp.ElicitationFormSessionMode(
            session_id=self._ticket.chat_id,
            tool_call_id=request.question.tool_call_id,
            requested_schema=acp.ElicitationSchema.model_validate(form),
        )
        given = await self._editor.create_elicitation(request.question.message, mode)
        if isinstance(given, acp.AcceptElicitationResponse):
            return Answer(request, Decision("approve", content=given.content))
        return Answer(request, Decision("deny")) if isinstance(given, acp.DeclineElicitationResponse) else None
