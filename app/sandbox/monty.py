"""Interprets a script in Monty, where it has no files, network or environment, only the calls that it is granted.

Given the same start and the same results, a script makes the same calls in the same order, so it can be replayed.
"""

import ast
import asyncio
from collections.abc import Awaitable, Callable, Sequence
from datetime import UTC, datetime
from typing import Any, NamedTuple

import pydantic_monty as monty

from app.sandbox.spec import SandboxSpec

MOST_SUSPENSIONS = 10_000
LONGEST_ERROR = 4000
# The script prints its own value, so that the limits on its memory and output cover that too.
EPILOGUE = """
if _value_ is not None:
    import json as _json_
    try:
        if not isinstance(_value_, str):
            _value_ = _json_.dumps(_value_, ensure_ascii=False, separators=(",", ":"))
    except (TypeError, ValueError):
        _value_ = repr(_value_)
    print(_value_[:{longest}])
"""


class Request(NamedTuple):
    number: int
    function: str
    args: tuple[Any, ...]
    kwargs: dict[str, Any]


class Ending(NamedTuple):
    printed: str
    error: str | None = None
    unawaited: Sequence[Request] = ()


Answer = Callable[[Sequence[Request]], Awaitable[Sequence[Any]]]
"""Gives each request's value, or the exception that it raises in the script."""


async def interpret(code: str, spec: SandboxSpec, began: float, known: Callable[[str], bool], answer: Answer) -> Ending:
    """The clock stands at `began`, which is also the seed of `random`."""
    limits: monty.ResourceLimits = {
        "max_feed_duration_secs": spec.seconds,
        "max_memory": spec.memory_bytes,
        "max_suspensions": MOST_SUSPENSIONS,
    }
    policy: monty.OSPolicy = {
        "datetime": datetime.fromtimestamp(began, UTC),
        "random_start": {"seed": int(began * 1e6)},
        "sleep": "zero",
    }
    printed, pending = monty.CollectString(spec.output_bytes), dict[int, Request]()
    code = await asyncio.to_thread(_printing_its_value, code, spec.output_bytes)
    try:
        async with monty.AsyncMonty(max_processes=1) as pool, pool.checkout(limits=limits, os_policy=policy) as session:
            state = await session.feed_start(code, print_callback=printed)
            while not isinstance(state, monty.MontyComplete):
                state = await _advance(state, pending, known, answer)
    except (monty.MontyRuntimeError, monty.MontySyntaxError) as error:
        return Ending(printed.output, error=error.display()[:LONGEST_ERROR])
    except (monty.MontyError, MemoryError) as error:
        return Ending(printed.output, error=str(error))
    return Ending(printed.output, unawaited=list(pending.values()))


def _printing_its_value(code: str, longest: int) -> str:
    try:
        last = next(iter(ast.parse(code).body[-1:]), None)
    except (SyntaxError, ValueError, RecursionError, MemoryError):  # Monty will say what is wrong
        last = None
    if not isinstance(last, ast.Expr):
        return f"{code}\nNone"
    lines = code.encode().splitlines(keepends=True)
    line = lines[last.lineno - 1]
    lines[last.lineno - 1] = line[: last.col_offset] + b"_value_ = " + line[last.col_offset :]
    return b"".join(lines).decode() + EPILOGUE.format(longest=longest)


async def _advance(
    state: monty.AsyncFunctionSnapshot | monty.AsyncFutureSnapshot | monty.AsyncNameLookupSnapshot,
    pending: dict[int, Request],
    known: Callable[[str], bool],
    answer: Answer,
) -> monty.AsyncSnapshot:
    if isinstance(state, monty.AsyncFutureSnapshot):
        # All together, since the order in which they happened to finish could not be replayed.
        requests = [pending.pop(id) for id in sorted(state.pending_call_ids)]
        results: dict[int, monty.ExternalSettledResult] = {
            request.number: {"exception": result} if isinstance(result, Exception) else {"return_value": result}
            for request, result in zip(requests, await answer(requests), strict=True)
        }
        return await state.resume(results)
    if isinstance(state, monty.AsyncFunctionSnapshot) and not state.is_os_function and known(state.function_name):
        pending[state.call_id] = Request(state.call_id, state.function_name, state.args, state.kwargs)
        return await state.resume({"future": ...})
    return await state.resume_auto()
