"""Code that keeps no journal may have side effects, so it is treated as a tool that is not read-only."""

from collections.abc import Awaitable, Callable
from itertools import count
from typing import Any

from app.core.encoding import digest, plain
from app.core.errors import Denied
from app.core.questions import Question
from app.core.run import Run


async def at_most_once(name: str, work: Callable[[Any], Awaitable[Any]], run: Run, input: Any) -> Any:
    effects, what = run.effects, {"input": plain(input)}
    effect = f"{name} {digest(what)}"  # so that a call with another input is not in doubt
    tries = next(n for n in count() if not effects.unsettled(f"{run.path}/{n}"))
    if tries or run.asked("again.0") or effects.in_doubt(effect, what):
        doubt = f"Run {name} again? An earlier try was cut off, and may already have taken effect."
        decision = await run.ask(f"again.{tries}", Question(kind="tool", tool=name, arguments=what, message=doubt))
        if not decision.approved or decision.arguments not in (None, what):
            raise Denied(f"The outcome of '{name}' is unknown, and running it again as it was is not approved.")
    await effects.begin(path := f"{run.path}/{tries}", effect, what)
    try:
        output = await work(input)
    except Exception:
        effects.settle(path)
        raise
    effects.settle(path)
    return output
