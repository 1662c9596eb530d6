"""Follows one run on the screen, and stops for its requests."""

from collections.abc import Awaitable, Callable
from contextlib import aclosing
from math import inf

from app.cli.terminal.patience import Patience
from app.cli.terminal.progress import Progress
from app.cli.terminal.watch import Watch
from app.core.encoding import Json


async def follow(
    watch: Watch,
    view: Progress,
    on_request: Callable[[Json], Awaitable[object]],
    leave_waiting: bool = False,
    seconds: float = inf,
) -> Json:
    """Gives the last event. `seconds` is how long a lost connection is tried for."""
    screen = view.screen
    async with screen.live(view.frame), aclosing(watch.events(Patience(screen.trouble, seconds))) as events:
        try:
            while True:
                view.show(event := await anext(events))
                if event["type"] == "run_finished" or (leave_waiting and event["type"] == "run_waiting"):
                    return event
                if event["type"] == "approval_required" and event["kind"] in ("tool", "input"):
                    view.flush()
                    with screen.paused():
                        await on_request(event)
        finally:
            view.flush()
