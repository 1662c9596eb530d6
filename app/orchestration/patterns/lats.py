"""Language Agent Tree Search: choose a leaf by UCB1, expand and rate it, and carry the scores back up."""

import math
from collections import defaultdict
from typing import Any

from pydantic import NonNegativeFloat

from app.core.run import Run
from app.flow.flow import Count, Part, operator
from app.orchestration.jobs import Rounds
from app.orchestration.patterns.thoughts import Thought, conclude, expand, promise

LESSONS = 5


@operator
async def lats(
    run: Run,
    problem: Any,
    agent: Part,
    judge: Part | None = None,
    width: Rounds = 3,
    depth: Rounds = 4,
    expansions: Count = 10,
    exploration: NonNegativeFloat = 2**0.5,
) -> str:
    """The judge's reflections on the worst steps so far go to each new expansion."""
    root = Thought()
    seen, scores = list[Thought](), defaultdict[Thought, list[float]](list)

    def is_open(node: Thought) -> bool:
        return len(node.steps) < depth if node.children is None else any(map(is_open, node.children))

    def ucb1(parent: Thought, child: Thought) -> float:
        visits = len(scores[child])
        return sum(scores[child]) / visits + exploration * math.sqrt(math.log(len(scores[parent])) / visits)

    while expansions and is_open(root) and not any(node.solved for node in seen):
        path, expansions = [root], expansions - 1
        while children := path[-1].children:
            path.append(max(filter(is_open, children), key=lambda child: ucb1(path[-1], child)))
        lessons = [node.reflection for node in sorted(seen, key=promise)[:LESSONS] if node.reflection]
        for child in await expand(run, path[-1], agent, judge or agent, width, problem=problem, lessons=lessons):
            seen.append(child)
            for node in (*path, child):
                scores[node].append(child.score)
    return await conclude(run, agent, problem, max(seen, key=promise, default=root))
