"""Hold a draft against each principle in turn, and revise it where it breaks one."""

from typing import Annotated, Any

from pydantic import Field

from app.core.run import Run
from app.flow.flow import Part, operator
from app.orchestration.jobs import Form, Job


class Finding(Form):
    critique: str
    broken: bool


DRAFT, REVISE = Job("reflection.draft", str), Job("constitution.revise", str)
CRITIQUE = Job("constitution.critique", Finding)


@operator
async def constitutional(
    run: Run, task: Any, writer: Part, principles: Annotated[list[str], Field(min_length=1)], critic: Part | None = None
) -> str:
    draft = await DRAFT(run, writer, task=task)
    for n, principle in enumerate(principles, start=1):
        finding = await CRITIQUE(run, critic or writer, n, task=task, draft=draft, principle=principle)
        if finding.broken:
            kept = principles[:n]
            draft = await REVISE(run, writer, n, task=task, draft=draft, critique=finding.critique, principles=kept)
    return draft
