"""A plan as a model writes it, and what makes one invalid."""

from collections import Counter
from collections.abc import Collection, Sequence
from typing import Annotated

from pydantic import Field

from app.core.errors import nearest
from app.core.events import PlannedTask
from app.flow.dispatch import check_order, claim
from app.orchestration.jobs import Form

MOST_TASKS = 100
Id = Annotated[str, Field(pattern=r"^[a-zA-Z0-9_-]{1,64}$")]


class Piece(Form):
    """Any piece of work that a model orders."""

    id: Id
    task: str = Field(description="All that is needed to do it.")
    after: list[str] = Field([], description="Ids of tasks whose results it needs.")
    files: list[str] = Field([], description="Files it will change.")

    @property
    def planned(self) -> PlannedTask:
        return PlannedTask(self.id, self.task[:200], self.after, self.files)


class Task(Piece):
    specialist: str
    fallbacks: list[str] = Field([], description="Specialists to try if it fails.")
    research: bool = Field(False, description="All later tasks get its findings.")


class Plan(Form):
    goal: str = Field(description="What the user wants, in full.")
    tasks: list[Task] = Field(min_length=1, max_length=MOST_TASKS)

    def check(self, specialists: Collection[str]) -> None:
        check_pieces([task.planned for task in self.tasks])
        for task in self.tasks:
            for name in {task.specialist, *task.fallbacks}.difference(specialists):
                raise ValueError(
                    f"'{task.id}' names '{name}', who is no specialist. {nearest(name, specialists)}"[:2000]
                )


def check_pieces(tasks: Sequence[PlannedTask]) -> None:
    for id, times in Counter(task.id for task in tasks).items():
        if times > 1:
            raise ValueError(f"{times} tasks have the id '{id}'")
    for file in (file for task in tasks for file in task.files):
        if claim(file).startswith(("/", "../", "~/")):  # or one file could go by two names
            raise ValueError(f"give '{file}' from the top of the workspace")
    check_order({task.id: task.after for task in tasks})
