"""What the rest of the gateway learns from a run's events."""

import logging
from collections.abc import Iterable, Iterator
from functools import partial
from typing import TYPE_CHECKING

from app.core import events
from app.core.events import Event
from app.db.writer import Write

if TYPE_CHECKING:
    from app.runtime.run import LoadedRun

endings = logging.getLogger("narthex.runs")

LONGEST_NAME = 100  # a model may call a tool by any name at all


class Witness:
    def __init__(self, run: "LoadedRun") -> None:
        self._run, self._host, self._owner = run, run.host, run.chat.owner

    def writes_for(self, event: Event) -> Iterator[Write]:
        """To be committed with it."""
        yield from self._entries(event)
        if self._host.outbox.hooks:
            yield from self._notices(event)

    def _notices(self, event: Event) -> Iterable[Write]:
        run, outbox = self._run, self._host.outbox
        about = {"run_id": run.id, "chat_id": run.chat.id, "owner": self._owner, "agent": run.agent}
        if isinstance(event, events.RunFinished):
            ending = {"status": event.status, "error": event.error and event.error.code}
            return outbox.notices(
                "run.finished", f"A run of {self._owner} has ended as {event.status}.", about | ending
            )
        if isinstance(event, events.RunWaiting):
            asked = [
                {"request_id": r.id, "kind": r.question.kind, "tool": r.question.tool, "url": self._host.link(r.id)}
                for r in run.requests.open
                if r.question.kind != "frontend"
            ]
            if asked:
                text = f"A run of {self._owner} waits for a decision: {asked[0]['url']}"
                return outbox.notices("run.waiting", text, about | {"requests": asked})
        return ()

    def _entries(self, event: Event) -> Iterator[Write]:
        audit = self._host.team.audit
        entry = partial(audit.entry, event.type, self._owner, run_id=self._run.id)
        match event:
            case events.RunStarted():
                yield entry(agent=self._run.agent, key=self._run.by and self._run.by.source)
            case events.RunFinished():
                yield entry(status=event.status, error=event.error and event.error.code, **vars(event.usage))
            case events.ToolCall():
                arguments = audit.hash_of(event.arguments)
                yield entry(call_id=event.tool_call_id, tool=event.tool[:LONGEST_NAME], arguments=arguments)
            case events.ToolResult():
                yield entry(call_id=event.tool_call_id, status=event.status)
            case events.ApprovalRequired():
                about = {"tool": event.tool, "call_id": event.tool_call_id, "arguments": audit.hash_of(event.arguments)}
                yield entry(request_id=event.request_id, question=event.kind, **about)
            case events.ApprovalResolved():
                edited = None if event.arguments is None else audit.hash_of(event.arguments)
                about = {"decision": event.decision, "owner": self._owner, "arguments": edited}
                made = (r.decision for r in self._run.requests.by_path.values() if r.id == event.request_id)
                about["key"] = next((decision.key for decision in made if decision), None)
                yield audit.entry(event.type, event.by or "", run_id=self._run.id, request_id=event.request_id, **about)
            case events.Warned():
                yield entry(code=event.code, rule=event.rule, stage=event.stage, action=event.action)

    def stored(self, event: Event) -> None:
        self._host.metrics.count(self._run.agent, event, self._run.catalog.services.toolbox.tools)
        if isinstance(event, events.RunFinished):
            run, about = self._run, {"run_id": self._run.id, "owner": self._owner, "status": event.status}
            endings.info(
                "Run %s %s", run.id, event.status, extra={"fields": about | {"agent": run.agent} | vars(event.usage)}
            )
        if isinstance(event, events.RunFinished | events.RunWaiting) and self._host.outbox.hooks:
            self._host.duties.wake("outbox")
        if isinstance(event, events.RunStarted | events.RunFinished):
            self._host.changes.announce(self._owner, "chats")
        elif isinstance(event, events.ApprovalRequired | events.ApprovalResolved):
            self._host.changes.announce(self._owner, "approvals")
