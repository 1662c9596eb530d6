"""The first agent has the task. Whoever has it answers, or passes it to one that it is allowed to."""

from functools import partial
from typing import Any

from pydantic import Field

from app.core.encoding import Json
from app.core.errors import nearest
from app.core.run import Run
from app.core.spec import Texts
from app.flow.flow import Parts, checked_by, labelled
from app.orchestration.jobs import Form, Job, Rounds


class Move(Form):
    to: str | None = Field(None, description="The colleague who should take over. Leave it out to answer.")
    message: str = Field(description="Your answer to the user, or your note to that colleague.")


HOLD = Job("handoff.turn", Move)


def _check(agents: Any, allow: Json | None, **_: Any) -> None:
    known = labelled(agents)
    for name in {name for giver, takers in (allow or {}).items() for name in (giver, *takers)} - known.keys():
        raise ValueError(f"`allow` names '{name}', who is not one of the agents. {nearest(name, known)}")


def _allowed(takers: Json, move: Move) -> None:
    if move.to and move.to not in takers:
        raise ValueError(f"you may hand over to {', '.join(takers) or 'nobody'}, and otherwise you must answer")


@checked_by(_check)
async def handoff(run: Run, task: Any, agents: Parts, allow: dict[str, Texts] | None = None, hops: Rounds = 5) -> str:
    """With no `allow`, anyone may hand over to any other. After the last hop, nobody may."""
    team, notes = labelled(agents), list[Json]()
    about = await run.call("colleagues", lambda run, _: run.directory.introduce(team), None)
    holder = next(iter(team))
    while True:
        names = [name for name in team if name != holder] if allow is None else allow.get(holder, [])
        takers = {name: about[name] for name in names if name in about and len(notes) < hops}
        hold = HOLD.checked(partial(_allowed, takers))
        move = await hold(run, team[holder], len(notes) + 1, holder, task=task, colleagues=takers, notes=notes)
        if not move.to:
            return move.message
        holder, notes = move.to, [*notes, {"from": holder, "note": move.message}]
