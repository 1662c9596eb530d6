"""A lead splits the job into as many parts as it needs, up to a cap, reduces the results, and splits what is unmet."""

from functools import partial
from typing import Any

from pydantic import Field

from app.core.encoding import Json
from app.core.run import Run
from app.core.tasks import together
from app.flow.attempts import attempt
from app.flow.flow import Count, Part, operator
from app.orchestration.jobs import Form, Job, Rounds


class Split(Form):
    parts: list[str] = Field(min_length=1, description="One for each worker, with all that it needs to know.")


class Reduction(Form):
    answer: str
    unmet: list[str] = Field([], description="What the task asks for and the answer still lacks.")


SPLIT, WORK, REDUCE = Job("swarm.split", Split), Job("swarm.work", str), Job("swarm.reduce", Reduction)


def _within(most: int, split: Split) -> None:
    if len(split.parts) > most:
        raise ValueError(f"there are only {most} workers, so make fewer and larger parts")


@operator
async def swarm(
    run: Run,
    task: Any,
    worker: Part,
    lead: Part | None = None,
    most: Count = 20,
    at_once: Count = 8,
    rounds: Rounds = 2,
) -> str:
    """A worker that fails costs only its part, which the lead will find unmet."""
    split, so_far = SPLIT.checked(partial(_within, most)), dict[str, Any]()

    async def work(name: str, part: str) -> Json:
        return {"part": part} | await attempt(run, name, WORK.step(worker), {"task": task, "part": part})

    for round in range(1, rounds + 1):
        parts = (await split(run, lead or worker, round, task=task, workers=most, **so_far)).parts
        results = await together((work(f"work-{round}-{n}", part) for n, part in enumerate(parts, 1)), at_once)
        reduced = await REDUCE(run, lead or worker, round, task=task, results=results, **so_far)
        if not reduced.unmet:
            return reduced.answer
        so_far = {"answer_so_far": reduced.answer, "unmet": reduced.unmet}
    return f"{reduced.answer}\n\n[Still unmet: {'; '.join(reduced.unmet)}]"
