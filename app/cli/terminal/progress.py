"""What a run is doing, a line at a time."""

from app.cli.terminal.screen import Screen
from app.cli.text import exactly
from app.core.encoding import Json

MARKS = {"success": ("✓", "green"), "retried": ("↻", "yellow"), "unknown": ("?", "yellow")}


class Progress:
    """Events of other types are passed over, so that a newer gateway can add some."""

    def __init__(self, screen: Screen) -> None:
        self.screen = screen
        screen.activity = "Sending"

    def frame(self) -> None:
        """Called before the screen is drawn."""

    def flush(self) -> None:
        """Called before anything else takes the screen."""

    def show(self, event: Json) -> None:
        screen = self.screen
        match event:
            case {"type": "warning", "detail": detail}:
                screen.warn(f"warning: {detail}")
            case {"type": "run_started", "status": "queued"}:
                screen.activity = "Waiting for the chat's earlier message"
            case {"type": "run_started" | "run_resumed" | "approval_resolved"}:
                screen.activity = "Working"
            case {"type": "run_waiting"}:
                screen.activity = "Waiting for a decision"
            case {"type": "thinking_delta"}:
                screen.activity = "Thinking"
            case {"type": "text_delta", "step": step}:
                screen.activity = f"{step.rpartition('/')[2]} is writing" if "/" in step else "Writing"
            case {"type": "tool_call_delta", "tool": tool}:
                screen.activity = f"Preparing {tool}"
            case {"type": "tool_call", "tool": tool, "arguments": arguments}:
                screen.activity = f"Running {tool}"
                brief = " ".join(f"{name}={_brief(value)}" for name, value in arguments.items())
                self._line(("→", "cyan"), (tool, "bold"), (brief, "dim"))
            case {"type": "tool_result", "tool": tool, "status": status, "content": content}:
                screen.activity = "Working"
                mark = MARKS.get(status, ("✗", "red"))
                self._line(mark, (tool, ""), (status * (status != "success"), mark[1]), (content, "dim"))
            case {"type": "agent_started", "agent": agent}:
                self._line(("→", "magenta"), (agent, "bold"))
            case {"type": "planned", "tasks": tasks}:
                for task in tasks:
                    self._line(("•", "magenta"), (task["title"], ""))

    def _line(self, *parts: tuple[str, str]) -> None:
        if self.screen.console.is_terminal:  # a script's log is for what went wrong
            self.flush()
            self.screen.line(*parts)


def _brief(value: object) -> str:
    return exactly(value[:200] if isinstance(value, str) else value)
