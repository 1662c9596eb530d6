"""Tree of Thoughts: grow lines of reasoning step by step, and drop those that a judge finds hopeless."""

from typing import Any, Literal

from app.core.run import Run
from app.core.tasks import together
from app.flow.flow import Count, Part, operator
from app.orchestration.jobs import Rounds, Score
from app.orchestration.patterns.thoughts import Thought, conclude, expand, promise


@operator
async def tree_of_thoughts(
    run: Run,
    problem: Any,
    thinker: Part,
    judge: Part | None = None,
    search: Literal["breadth", "depth", "beam"] = "beam",
    width: Rounds = 3,
    depth: Rounds = 4,
    beam: Rounds = 2,
    prune: Score = 0.2,
    expansions: Count = 20,
) -> str:
    """Breadth grows a whole level at once, and beam its best few. Depth follows the best child, and backtracks."""
    best = Thought()
    frontier = [best]
    while frontier and expansions and not best.solved:
        taken = min(1 if search == "depth" else len(frontier), expansions)
        growing, frontier, expansions = frontier[:taken], frontier[taken:], expansions - taken
        broods = await together(
            expand(run, node, thinker, judge or thinker, width, problem=problem) for node in growing
        )
        children = sorted((child for brood in broods for child in brood), key=promise, reverse=True)
        best = max([best, *children], key=promise)
        hopeful = [child for child in children if child.score >= prune and len(child.steps) < depth]
        frontier = hopeful[:beam] if search == "beam" else hopeful + frontier
    return await conclude(run, thinker, problem, best)
