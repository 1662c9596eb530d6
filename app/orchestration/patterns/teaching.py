"""A teacher writes the student's system prompt, grades the answer, and rewrites the prompt if it falls short."""

from typing import Any

from pydantic import Field

from app.core.run import Run
from app.flow.flow import Part, operator
from app.orchestration.jobs import Form, Job, Rounds


class Grade(Form):
    better_prompt: str | None = Field(description="The whole of a better prompt, or null if the answer is good.")


TEACH, GRADE, LEARN = Job("teacher.teach", str), Job("teacher.grade", Grade), Job("teacher.answer", str)


@operator
async def teacher(run: Run, task: Any, teacher: Part, student: Part, rounds: Rounds = 2) -> str:
    """`rounds` is how many times the student may answer."""
    prompt = await TEACH(run, teacher, task=task)
    for round in range(1, rounds):
        answer = await LEARN.told(prompt)(run, student, round, task=task)
        grade = await GRADE(run, teacher, round, task=task, prompt=prompt, answer=answer)
        if not grade.better_prompt:
            return answer
        prompt = grade.better_prompt
    return await LEARN.told(prompt)(run, student, rounds, task=task)
