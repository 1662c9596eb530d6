"""What the rest of the gateway learns from a run's events."""

from collections.abc import Iterator
from functools import partial
from typing import TYPE_CHECKING

from app.core import events
from app.core.events import Event
from app.db.writer import Write

if TYPE_CHECKING:
    from app.runtime.run import LoadedRun

LONGEST_NAME = 100  # a model may call a tool by any name at all


class Witness:
    def __init__(self, run: "LoadedRun") -> None:
        self._run, self._host, self._owner = run, run.host, run.chat.owner

    def writes_for(self, event: Event) -> Iterator[Write]:
        """To be committed with it."""
        audit = self._host.team.audit
        entry = partial(audit.entry, event.type, self._owner, run_id=self._run.id)
        match event:
            case events.RunStarted():
                yield entry(agent=self._run.agent)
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
                yield audit.entry(event.type, event.by or "", run_id=self._run.id, request_id=event.request_id, **about)
            case events.Warned():
                yield entry(code=event.code)

    def stored(self, event: Event) -> None:
        if isinstance(event, events.RunStarted | events.RunFinished):
            self._host.changes.announce(self._owner, "chats")
        elif isinstance(event, events.ApprovalRequired | events.ApprovalResolved):
            self._host.changes.announce(self._owner, "approvals")
