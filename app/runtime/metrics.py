"""What this process has counted since it started."""

from bisect import bisect_left
from collections import Counter, defaultdict
from collections.abc import Container

from app.core import events
from app.core.events import Event

BUCKETS = (0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30, 60, 300, 1800)
COUNTERS = {
    "runs": ("Runs that have ended.", ["agent", "status"]),
    "model_calls": ("Model calls of the runs that have ended.", ["agent"]),
    "tokens": ("Tokens of the runs that have ended.", ["agent", "direction"]),
    "dollars": ("Cost of the runs that have ended.", ["agent"]),
    "tool_calls": ("Tool calls that have a result.", ["tool", "status"]),
    "decisions": ("Requests that are no longer open.", ["decision"]),
    "warnings": ("Warnings of budgets and guardrails.", ["code"]),
}


class Metrics:
    def __init__(self) -> None:
        self.counts = {name: defaultdict[tuple[str, ...], float](float) for name in COUNTERS}
        self.durations = Counter[int]()
        """By the position of the first bucket that holds them."""
        self.seconds = 0.0

    def count(self, agent: str, event: Event, tools: Container[str]) -> None:
        counts = self.counts
        match event:
            case events.RunFinished(usage=usage):
                counts["runs"][agent, event.status] += 1
                counts["model_calls"][agent,] += usage.model_calls
                counts["tokens"][agent, "input"] += usage.input_tokens
                counts["tokens"][agent, "output"] += usage.output_tokens
                counts["dollars"][agent,] += usage.dollars or 0
                self.durations[bisect_left(BUCKETS, usage.seconds)] += 1
                self.seconds += usage.seconds
            case events.ToolResult():  # a model can make up names without end
                counts["tool_calls"][event.tool if event.tool in tools else "other", event.status] += 1
            case events.ApprovalResolved():
                counts["decisions"][event.decision,] += 1
            case events.Warned():
                counts["warnings"][event.code,] += 1
