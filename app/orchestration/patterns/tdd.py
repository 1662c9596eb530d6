"""Test first: each task goes red, green and refactored, in parallel with those that touch other files."""

from functools import partial
from typing import Any

from pydantic import Field

from app.core.encoding import Json
from app.core.errors import StepFailed
from app.core.run import Run, Step
from app.flow.attempts import attempt
from app.flow.dispatch import dispatch_attempts
from app.flow.flow import Count, Part, operator
from app.orchestration.jobs import Form, Job, Rounds
from app.orchestration.plans import MOST_TASKS, Piece, check_pieces


class Increment(Piece):
    test_command: str = Field(description="A shell command that runs this task's tests and no others.")


class Increments(Form):
    tasks: list[Increment] = Field(min_length=1, max_length=MOST_TASKS)


TASKS = Job("tdd.tasks", Increments).checked(lambda found: check_pieces([task.planned for task in found.tasks]))
RED, GREEN, REFACTOR = (Job(f"tdd.{stage}", str) for stage in ("red", "green", "refactor"))


@operator
async def increments(run: Run, brief: Any, planner: Part) -> list[Increment]:
    """Splits work into the tasks that `tdd` takes."""
    return (await TASKS(run, planner, brief=brief)).tasks


@operator
async def tdd(run: Run, brief: Json, programmer: Part, tries: Rounds = 3, at_once: Count = 4) -> Json:
    """The input has `tasks`, and its other fields are context. Each task gives `{output}` or `{error}`."""
    tasks = {task.id: task for task in TASKS.read(brief, "The input of 'tdd'").tasks}
    context = {key: value for key, value in brief.items() if key != "tasks"}

    async def work(id: str, results: Json) -> Json:
        return await attempt(run, id, partial(_cycle, programmer, tries), context | dict(tasks[id]))

    return await dispatch_attempts(run, [task.planned for task in tasks.values()], work, at_once)


async def _cycle(programmer: Step, tries: int, run: Run, task: Json) -> Json:
    """It is the tests, and not the model, that say when a stage is over."""
    run_tests = run.directory.tool("narthex_run_tests", {"test_command": task["test_command"]})
    notes, tests = dict[str, str](), None
    for stage, job, must_pass in (("red", RED, False), ("green", GREEN, True), ("refactor", REFACTOR, True)):
        for n in range(1, tries + 1):
            notes[stage] = await job(run, programmer, n, **task, notes=notes, last_test_run=tests)
            if (tests := await run.call(f"test-{stage}-{n}", run_tests, {}))["passed"] == must_pass:
                break
        else:
            raise StepFailed(f"The tests {'fail' if must_pass else 'pass'} after the {stage} stage: {tests}")
    return notes
