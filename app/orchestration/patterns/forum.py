"""Members post to one thread. A captain chooses who speaks next and on what, and closes it."""

from functools import partial
from typing import Any

from pydantic import Field

from app.core.encoding import Json
from app.core.run import Run
from app.flow.flow import Part, Parts, labelled, operator
from app.orchestration.jobs import Form, Job, Rounds


class Steer(Form):
    speaker: str | None = Field(description="The member to hear next, or null to close the forum.")
    question: str = ""


STEER, POST, CLOSE = Job("forum.steer", Steer), Job("forum.post", str), Job("forum.close", str, answers=True)


def _a_member(members: list[str], steer: Steer) -> None:
    if steer.speaker not in (None, *members):
        raise ValueError(f"the speaker must be one of {', '.join(members)}, or null")


@operator
async def forum(run: Run, topic: Any, members: Parts, captain: Part, posts: Rounds = 6) -> str:
    panel, thread = labelled(members), list[Json]()
    steer = STEER.checked(partial(_a_member, list(panel)))
    for n in range(1, posts + 1):
        turn = await steer(run, captain, n, topic=topic, members=list(panel), thread=thread)
        if not (you := turn.speaker):
            break
        post = await POST(run, panel[you], n, you, topic=topic, you=you, thread=thread, question=turn.question)
        thread = [*thread, {"member": you, "asked": turn.question, "post": post}]
    return await CLOSE(run, captain, topic=topic, thread=thread)
