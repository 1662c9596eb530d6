"""One agent looks at a question as each of several personas, unaware of the others, and a judge weighs their views."""

from typing import Annotated, Any

from pydantic import Field

from app.core.run import Run
from app.core.tasks import together
from app.flow.flow import Label, Part, operator
from app.orchestration.jobs import Job

VIEW, JUDGE = Job("personas.view", str), Job("personas.judge", str, answers=True)


@operator
async def personas(
    run: Run,
    question: Any,
    characters: Annotated[dict[Label, str], Field(min_length=2)],
    agent: Part,
    judge: Part | None = None,
) -> str:
    """Each of the `characters` is a name and the instructions that make it."""
    views = await together(
        VIEW.told(character)(run, agent, name, question=question) for name, character in characters.items()
    )
    return await JUDGE(run, judge or agent, question=question, views=dict(zip(characters, views, strict=True)))
