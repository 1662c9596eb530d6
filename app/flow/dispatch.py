"""Starts each task of a plan as soon as it may start."""

import posixpath
import re
from collections import deque
from collections.abc import Awaitable, Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from graphlib import CycleError, TopologicalSorter
from itertools import takewhile
from typing import Any

from app.core.encoding import Json
from app.core.errors import nearest
from app.core.events import Planned, PlannedTask
from app.core.run import Run
from app.core.tasks import task_group

Work = Callable[[str, Json], Awaitable[Any]]
"""Does the task of this id, in a step of that name, given the results so far."""


def check_order(after: Mapping[str, Iterable[str]]) -> None:
    for id, earlier in after.items():
        for missing in sorted(set(earlier) - after.keys()):
            raise ValueError(f"'{id}' comes after '{missing}', which is not there. {nearest(missing, after)}")
    try:
        TopologicalSorter(after).prepare()
    except CycleError as error:
        raise ValueError(f"there is a cycle: {' -> '.join(error.args[1])}") from None


def claim(file: str) -> str:
    """The folder or file that a path or glob covers, spelt in one way."""
    parts = posixpath.normpath(file.strip().replace("\\", "/")).casefold().split("/")
    return "".join(f"{part}/" for part in takewhile(lambda part: not re.search(r"[*?\[{]", part), parts) if part != ".")


async def dispatch_attempts(run: Run, tasks: Sequence[PlannedTask], work: Work, at_once: int) -> Json:
    """For work that gives `{output}` or `{error}`. What comes after a failure is not begun."""
    after = {task.id: task.after for task in tasks}

    async def unless_blocked(id: str, results: Json) -> Any:
        if failed := [other for other in after[id] if "error" in results[other]]:
            return {"error": f"It was not begun, as '{failed[0]}' failed."}
        return await work(id, results)

    return await dispatch(run, tasks, unless_blocked, at_once)


async def dispatch(run: Run, tasks: Sequence[PlannedTask], work: Work, at_once: int) -> Json:
    """Gives the results by id, in the order of the tasks. No two that cover the same file are under way together."""
    if not run.recall("planned"):
        run.record("planned", True)
        run.emit(Planned(list(tasks)))
    claims = {task.id: [*map(claim, task.files)] for task in tasks if task.files}
    # A task that began before a restart still holds its files, though a replay may come to another one first.
    holding = {id for id in claims if run.recall(f"holds.{id}")}
    order = TopologicalSorter({task.id: task.after for task in tasks})
    order.prepare()
    ready, held_up, running, results = deque[str](), list[str](), set[str](), dict[str, Any]()

    def may_start(id: str) -> bool:
        if id in claims and id not in holding:
            held = [claimed for other in holding for claimed in claims[other]]
            if any(one.startswith(other) or other.startswith(one) for one in claims[id] for other in held):
                return False
            run.record(f"holds.{id}", True)
            holding.add(id)
        return True

    def start_all_that_may() -> None:
        ready.extend(order.get_ready())
        while ready and len(running) < at_once:
            if may_start(id := ready.popleft()):
                running.add(id)
                group.create_task(carry_out(id))
            else:
                held_up.append(id)

    async def carry_out(id: str) -> None:
        results[id] = await work(id, results)
        running.remove(id)
        order.done(id)
        if id in holding:
            holding.remove(id)
            ready.extendleft(reversed(held_up))
            held_up.clear()
        with suppress(RuntimeError):  # the group is shutting down, as another task has failed
            start_all_that_may()

    async with task_group() as group:
        start_all_that_may()
    return {task.id: results[task.id] for task in tasks}
