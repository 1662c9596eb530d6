"""A request, shown whole: nothing that will run is cut, folded or invisible."""

from itertools import accumulate, groupby
from typing import Any

from rich.cells import chop_cells
from rich.console import Console, RenderableType
from rich.text import Text

from app.cli.terminal.screen import Screen
from app.cli.text import exactly, is_hidden, visible
from app.core.encoding import Json

OUTCOMES = {"approve": "Approved", "deny": "Denied", "expired": "Expired", "withdrawn": "Withdrawn"}


def show_request(screen: Screen, request: Json) -> None:
    asks, tool = request["kind"] == "input", request.get("tool") or ""
    lines = [Text.assemble(("Question" + " from" * bool(tool) if asks else "Approve", "yellow"), " ", _marked(tool))]
    lines[0].stylize("bold")
    if (message := request.get("message")) and message != f"Run {tool}?":
        lines += map(_marked, message.split("\n"))
    if not asks:
        for name, value in request["arguments"].items():
            lines += _argument(name, value)
    about = {"asked by": request.get("owner"), "chat": request["chat_id"]}
    lines.append(Text(", ".join(f"{label} {visible(value)}" for label, value in about.items() if value), "dim"))
    lines.append(Text(f"request {visible(request['request_id'])}", "dim"))
    if not request.get("can_decide", True):
        lines.append(Text("Another person must approve this. You can only deny it.", "yellow"))
    screen.space()
    screen.print(*(row for line in lines for row in _ruled(screen.console, line)))


def _argument(name: str, value: Any) -> list[Text]:
    label = Text.assemble("  ", _marked(name), ":", style="cyan")
    if isinstance(value, str) and "\n" in value:  # a script or a file is read by its lines
        return [label, *(Text.assemble(("  │ ", "dim"), _marked(line)) for line in value.split("\n"))]
    shown = Text(exactly(value))
    shown.highlight_regex(r"(?<!\\)\\u[0-9a-f]{4}", "reverse")
    return [Text.assemble(label, " ", shown)]


def _marked(text: str) -> Text:
    runs = groupby(text, is_hidden)
    return Text.assemble(*((visible("".join(letters)), "reverse" * hidden) for hidden, letters in runs))


def _ruled(console: Console, line: Text) -> list[RenderableType]:
    """Cut by width and not at spaces, which would be lost. A row that goes on is marked, so it cannot pose as new."""
    if not console.is_terminal:
        return [Text.assemble(line, overflow="ignore", no_wrap=True)]
    rows = line.divide(list(accumulate(map(len, chop_cells(line.plain, max(console.width - 2, 2)))))[:-1])
    return [Text.assemble(("┆ " if number else "┃ ", "yellow"), row) for number, row in enumerate(rows)]
