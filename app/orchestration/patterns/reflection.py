"""Draft, review and revise, until the critic is content."""

from typing import Any

from app.core.run import Run
from app.flow.flow import Part, operator
from app.orchestration.jobs import Form, Job, Rounds


class Review(Form):
    feedback: str
    good_enough: bool


DRAFT, REVIEW, REVISE = Job("reflection.draft", str), Job("reflection.review", Review), Job("reflection.revise", str)


@operator
async def reflection(run: Run, task: Any, writer: Part, critic: Part | None = None, rounds: Rounds = 3) -> str:
    draft = await DRAFT(run, writer, task=task)
    for round in range(1, rounds + 1):
        review = await REVIEW(run, critic or writer, round, task=task, draft=draft)
        if review.good_enough:
            break
        draft = await REVISE(run, writer, round, task=task, draft=draft, feedback=review.feedback)
    return draft
