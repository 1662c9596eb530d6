"""A tree of thoughts, as the two tree searches grow it."""

from dataclasses import dataclass, field
from typing import Any

from pydantic import Field

from app.core.run import Run, Step
from app.core.tasks import together
from app.orchestration.jobs import Form, Job, Score


class Ideas(Form):
    thoughts: list[str] = Field(description="Different next steps, each one step long.")


class Rating(Form):
    reflection: str = ""
    score: Score
    solved: bool = False


PROPOSE, RATE = Job("tree.propose", Ideas), Job("tree.rate", Rating)
CONCLUDE = Job("tree.conclude", str)
UNSOLVED = "\n\n[The search found no solution. This is from the most promising line of thought.]"


@dataclass(eq=False)
class Thought:
    name: str = "0"
    steps: list[str] = field(default_factory=list)
    score: float = 0
    solved: bool = False
    reflection: str = ""
    children: "list[Thought] | None" = None


async def expand(run: Run, node: Thought, thinker: Step, judge: Step, width: int, **brief: Any) -> list[Thought]:
    """Give the node up to `width` children, each of them rated."""
    ideas = await PROPOSE(run, thinker, node.name, **brief, steps=node.steps, wanted=width)
    lines = {
        f"{node.name}.{n}": [*node.steps, idea] for n, idea in enumerate([*dict.fromkeys(ideas.thoughts)][:width], 1)
    }
    ratings = await together(RATE(run, judge, name, problem=brief["problem"], steps=s) for name, s in lines.items())
    node.children = [Thought(*line, **dict(rating)) for line, rating in zip(lines.items(), ratings, strict=True)]
    return node.children


def promise(node: Thought) -> tuple[bool, float, int]:
    return node.solved, node.score, len(node.steps)


async def conclude(run: Run, thinker: Step, problem: Any, best: Thought) -> str:
    answer = await CONCLUDE.answering(best.solved)(run, thinker, problem=problem, steps=best.steps, solved=best.solved)
    return answer if best.solved else answer + UNSOLVED
