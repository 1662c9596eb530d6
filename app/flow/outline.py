"""The steps of a run, as its log tells of them."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import Literal

from pydantic_core import from_json

from app.core import events
from app.core.events import LIVE, Logged, Status, Usage, owner_of


@dataclass(kw_only=True)
class StepView(Usage):
    """Its usage includes that of the steps below it."""

    step: str
    parent: str | None
    title: str
    agent: str | None = None
    after: Sequence[str] = field(default_factory=list)
    """The steps that its plan put before it, or else those that had ended when it began."""
    status: Status | Literal["pending"] = "pending"
    started_at: float | None = None
    ended_at: float | None = None


def outline(root: StepView, log: Sequence[Logged], charges: Iterable[tuple[str, Usage]] = ()) -> dict[str, StepView]:
    """Parents come before their children, and steps that never began come last."""
    steps, planned = {root.step: root}, dict[str, StepView]()
    ended, last_ended = defaultdict[str, list[str]](list), defaultdict[str, list[str]](list)
    for _, path, event, encoded in log:
        match event:
            case events.Planned():
                for task in event.tasks:
                    after, at = [f"{path}/{id}" for id in task.after], f"{path}/{task.id}"
                    planned[at] = StepView(step=at, parent=owner_of(at, steps), title=task.title, after=after)
            case events.StepStarted():
                parent = owner_of(path, steps)
                last_ended[parent] = ended.pop(parent, last_ended[parent])
                unplanned = StepView(step=path, parent=parent, title=path.rpartition("/")[2], after=last_ended[parent])
                step = steps[path] = planned.pop(path, unplanned)
                step.status = root.status if root.status in LIVE else "cancelled"
                step.started_at, step.ended_at = from_json(encoded).get("at"), root.ended_at
            case events.AgentStarted() if path in steps:
                steps[path].agent = event.agent
            case events.StepFinished() if path in steps:
                steps[path].status, steps[path].ended_at = event.status, from_json(encoded).get("at")
                ended[steps[path].parent or ""].append(path)
    for path, cost in charges:
        while (path := owner_of(f"{path}/", steps)) not in (root.step, ""):
            steps[path].add(cost)
            path = steps[path].parent or ""
    for step in steps.values():
        if step.started_at and step.ended_at and step is not root:
            step.seconds = round(step.ended_at - step.started_at, 3)
    return steps | {path: step for path, step in planned.items() if path not in steps}
