"""Code that keeps no journal may have side effects, so it is treated as a tool that is not read-only."""

from collections.abc import Awaitable, Callable
from itertools import count
from typing import Any

from app.core.encoding import plain
from app.core.errors import Denied
from app.core.questions import Question
from app.core.run import Run


async def confirm(run: Run, request: str, name: str, input: Any, message: str) -> None:
    """Ask before a step that may repeat a side effect."""
    what = {"input": plain(input)}
    decision = await run.ask(request, Question(kind="tool", tool=name, arguments=what, message=message))
    if not decision.approved or decision.arguments not in (None, what):
        raise Denied(f"An earlier outcome is unknown, and running '{name}' with its input is not approved.")


async def at_most_once(name: str, work: Callable[[Any], Awaitable[Any]], run: Run, input: Any) -> Any:
    effects, what = run.effects, {"input": plain(input)}
    tries = next(n for n in count() if not effects.unsettled(f"{run.path}/{n}"))
    if tries or run.asked("again.0") or effects.in_doubt(name, what):
        doubt = f"Run {name} again? An earlier try was cut off, and may already have taken effect."
        await confirm(run, f"again.{tries}", name, input, doubt)
    await effects.begin(path := f"{run.path}/{tries}", name, what, "rule")
    try:
        output = await work(input)
    except Exception:
        effects.settle(path)
        raise
    effects.settle(path)
    return output
