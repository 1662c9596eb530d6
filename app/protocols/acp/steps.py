"""A run's steps as the editor's plan, and each agent below the first as a tool call."""

from collections.abc import Iterator
from itertools import islice
from typing import Any, Literal

from acp import schema as acp

from app.core import events
from app.core.events import Logged, owner_of
from app.protocols.acp import content

LONGEST_PLAN = 100


class Steps:
    def __init__(self, run_id: str) -> None:
        self._run_id = run_id
        self._entries: dict[str, acp.PlanEntry] = {}
        self._titles: dict[str, str] = {}
        self._changed = False
        self._said: dict[str, events.TextDelta] = {}

    def updates(self, logged: Logged) -> Iterator[Any]:
        step, id = logged.step, f"{self._run_id}/{logged.step}"
        match event := logged.event:
            case events.Planned():
                for task in event.tasks:
                    self._titles[f"{step}/{task.id}"] = task.title
                    self._enter(f"{step}/{task.id}", "pending")
            case events.StepStarted():
                self._enter(step, "in_progress")
            case events.AgentStarted():
                self._said[step] = events.TextDelta("", "")
                yield acp.ToolCallStart(
                    session_update="tool_call", tool_call_id=id, title=event.agent, kind="think", status="in_progress"
                )
            case events.TextDelta() if said := self._said.get(step):
                so_far = said.text if said.message_id == event.message_id else ""
                self._said[step] = events.TextDelta(event.message_id, so_far + event.text)
            case events.StepFinished():
                completed = event.status == "completed"
                self._enter(step, "completed", "" if completed else f" ({event.status})")
                if said := self._said.pop(step, None):
                    yield content.call_ended(id, "success" if completed else "failed", said.text)

    def _enter(self, step: str, status: Literal["pending", "in_progress", "completed"], note: str = "") -> None:
        """How a planned task is done is not part of the plan."""
        if step in self._titles or not owner_of(step, self._titles):
            title = self._titles.get(step) or step.rpartition("/")[2]
            self._entries[step] = acp.PlanEntry(content=title + note, priority="medium", status=status)
            self._changed = True

    def plan(self) -> Iterator[acp.AgentPlanUpdate]:
        """ACP sends all of it at each change, so a long one is cut to its end."""
        if self._changed:
            self._changed = False
            entries = [*islice(reversed(self._entries.values()), LONGEST_PLAN)][::-1]
            yield acp.AgentPlanUpdate(session_update="plan", entries=entries)
