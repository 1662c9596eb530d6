"""Does a plan's tasks: each by its specialist, within its time, and by a fallback if that one fails."""

from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from graphlib import TopologicalSorter
from typing import Any

from app.core.encoding import Json, dumps
from app.core.errors import Denied, StepFailed
from app.core.run import Run, Step
from app.flow.attempts import attempt, calls_made
from app.flow.dispatch import dispatch_attempts
from app.flow.flow import labelled
from app.orchestration.jobs import Job
from app.orchestration.plans import Plan, Task

TASK = Job("plan.task", str)


@dataclass
class Crew:
    specialists: Mapping[str, Step]
    about: Mapping[str, str]
    """What each is for."""
    fallbacks: Sequence[Step]
    at_once: int
    seconds: float


@dataclass
class Progress:
    """How far one plan has got. A result is `{output}` or `{error}`."""

    plan: Plan
    inherited: Json = field(default_factory=dict)
    """What became of the plans before it."""
    results: Json = field(default_factory=dict)
    history: defaultdict[str, list[Json]] = field(default_factory=lambda: defaultdict(list))

    def __post_init__(self) -> None:
        self.tasks = {task.id: task for task in self.plan.tasks}
        self.ancestors: dict[str, set[str]] = {}
        for id in TopologicalSorter({id: task.after for id, task in self.tasks.items()}).static_order():
            self.ancestors[id] = {
                earlier for other in self.tasks[id].after for earlier in (other, *self.ancestors[other])
            }

    @property
    def report(self) -> list[Json]:
        return [{"id": id, "task": task.task, **self.results[id]} for id, task in self.tasks.items()]

    def send_back(self, faulty: Collection[str], feedback: str) -> list[str]:
        """Gives the tasks to do again: these or, if there are none, all. So too what failed, and what built on any.

        What a person denied stays as it is.
        """
        again = {id for id, result in self.results.items() if id in faulty or "error" in result} or set(self.tasks)
        denied = {id for id, result in self.results.items() if result.get("denied")}
        lines = {id: {id, *self.ancestors[id]} for id in self.tasks}
        due = [id for id, line in lines.items() if line & again and not line & denied]
        for id in due:
            self.history[id].append(self.results.pop(id) | {"feedback": feedback})
        return due

    def brief(self, task: Task, results: Json) -> Json:
        fed = [id for id, other in self.tasks.items() if id in task.after or other.research]
        given = {id: results[id]["output"] for id in fed if id in self.ancestors[task.id]}
        more = {"files": task.files, "results": given, "history": self.history[task.id], "before": self.inherited}
        return {"goal": self.plan.goal, "task": task.task} | {key: value for key, value in more.items() if value}


async def do_round(crew: Crew, progress: Progress, due: Sequence[str], run: Run, _input: Any) -> Json:
    async def work(id: str, so_far: Json) -> Json:
        task, results = progress.tasks[id], progress.results | so_far
        outcome = await attempt(run, id, partial(_do_task, crew, task), progress.brief(task, results))
        return dict(outcome.get("output", outcome))

    planned = [progress.tasks[id].planned for id in due]
    tasks = [replace(task, after=[other for other in task.after if other in due]) for task in planned]
    return await dispatch_attempts(run, tasks, work, crew.at_once)


async def _do_task(crew: Crew, task: Task, run: Run, brief: Json) -> Json:
    named = {name: crew.specialists[name] for name in (task.specialist, *task.fallbacks) if name in crew.specialists}
    failures: list[Json] = []
    for name, step in (named | labelled(crew.fallbacks)).items():
        given = brief | {"failed_tries": [*failures]} if failures else brief
        outcome = await attempt(run, name, TASK.step(step), given, crew.seconds)
        outcome |= {"calls": calls} if (calls := calls_made(run, name)) else {}
        if "output" in outcome:
            return outcome | ({"failed_tries": failures} if failures else {})
        failures.append(outcome)
        if outcome.get("denied"):  # and so it is not tried another way
            raise Denied(outcome["error"])
    raise StepFailed(f"Nobody could do it: {dumps(failures)}")
