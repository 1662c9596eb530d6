"""Debaters answer alone, then again with the others' arguments, until enough agree. A vote or a moderator decides."""

from collections import defaultdict
from typing import Any, Literal

from pydantic import Field, PositiveFloat

from app.core.run import Run
from app.core.tasks import together
from app.flow.flow import Part, Parts, checked_by, labelled
from app.orchestration.jobs import Form, Job, Rounds, Score


class Position(Form):
    argument: str
    answer: str = Field(description="In as few words as will do.")


class Result(Position):
    agreement: float
    rounds: int
    positions: dict[str, Position]


ARGUE, RULE = Job("debate.argue", Position), Job("debate.rule", Position)


def _check(debaters: Any, vote: str, weights: list[float] | None, moderator: Any, **_: Any) -> None:
    if len(weights or ()) != len(debaters) * (vote == "weighted"):
        raise ValueError("give `weights`, one for each debater, if `vote` is weighted and not otherwise")
    if bool(moderator) != (vote == "moderator"):
        raise ValueError("give a `moderator` if `vote` is moderator and not otherwise")


@checked_by(_check)
async def debate(
    run: Run,
    question: Any,
    debaters: Parts,
    vote: Literal["majority", "weighted", "moderator"] = "majority",
    weights: list[PositiveFloat] | None = None,
    moderator: Part | None = None,
    rounds: Rounds = 2,
    consensus: Score = 1,
) -> Result:
    """`agreement` is the share of the vote that the leading answer has. Of equals, the first given leads."""
    panel, positions = labelled(debaters), dict[str, Position]()
    for round in range(1, rounds + 1):
        turns = (ARGUE(run, by, round, you, question=question, you=you, said=positions) for you, by in panel.items())
        positions = dict(zip(panel, await together(turns), strict=True))
        tally = defaultdict[str, float](float)
        for position, weight in zip(positions.values(), weights or [1] * len(panel), strict=True):
            tally[_ballot(position)] += weight
        agreement = max(tally.values()) / sum(tally.values())
        if agreement >= consensus:
            break
    winner = max(positions.values(), key=lambda position: tally[_ballot(position)])
    if moderator:
        winner = await RULE(run, moderator, question=question, said=positions)
    return Result(**dict(winner), agreement=float(f"{agreement:.2f}"), rounds=round, positions=positions)


def _ballot(position: Position) -> str:
    return " ".join(position.answer.casefold().split()).rstrip(".!")
