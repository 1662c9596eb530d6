"""A step that may fail, without failing the step that called it."""

import logging
from collections.abc import Mapping
from typing import Any

from app.core.calls import Call
from app.core.encoding import Json, dumps
from app.core.errors import Denied, Fatal, NarthexError, StepFailed, innermost
from app.core.run import Run, Step
from app.flow.once import confirm

logger = logging.getLogger(__name__)

CALLS_TOLD = 30
IN_DOUBT = " A call that was cut off may or may not have taken effect."


async def attempt(run: Run, name: str, step: Step, input: Any, seconds: float | None = None) -> Json:
    """Gives `{output}` or `{error}`. A failure is journalled too, or a replay might take another way."""
    if failure := run.recall(f"{name}.failure"):
        return dict(failure)
    try:
        return {"output": await run.call(name, step, input, seconds=seconds)}
    except Exception as raised:
        if isinstance(error := innermost(raised), Fatal):
            raise error from None
        if not isinstance(error, NarthexError):
            logger.error("The step %s/%s raised", run.path, name, exc_info=error)
        reason = str(error) if isinstance(error, NarthexError) else f"{type(error).__name__}: {error}"
        failure = {"error": run.directory.redact(reason)} | ({"denied": True} if isinstance(error, Denied) else {})
    if run.effects.unsettled(f"{run.path}/{name}", or_below=True):
        failure["error"] += IN_DOUBT
    run.record(f"{name}.failure", failure)
    return failure


def calls_made(run: Run, name: str) -> list[str]:
    """The last calls of the agent that ran under this name, so that whoever takes over need not repeat them."""
    with run.branch(name) as earlier:
        calls = [Call(earlier, id, part) for message in earlier.transcript for id, part in message.calls.items()]
        results = [(call, call.recall()) for call in calls[-CALLS_TOLD:]]
    return [f"{c.tool} {dumps(c.arguments)[:300]}: {result.notes['status']}" for c, result in results if result]


async def first_to_succeed(run: Run, steps: Mapping[str, Step], input: Any, seconds: float | None) -> Any:
    """What a person has denied is not tried another way."""
    errors: list[str] = []
    for name, step in steps.items():
        if errors and errors[-1].endswith(IN_DOUBT):
            await confirm(run, f"instead.{name}", name, input, f"Run {name} instead? {errors[-1]}")
        if "output" in (outcome := await attempt(run, name, step, input, seconds)):
            return outcome["output"]
        if outcome.get("denied"):
            raise Denied(outcome["error"])
        errors.append(outcome["error"])
    raise StepFailed(" Its fallback failed too: ".join(errors))
