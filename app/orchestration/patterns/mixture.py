"""Mixture of agents: in each layer every model answers, having read all of the layer before. One merges the last."""

from typing import Any

from app.core.run import Run
from app.core.spec import ModelName
from app.core.tasks import together
from app.flow.flow import Part, operator
from app.orchestration.jobs import Job, Rounds

PROPOSE, MERGE = Job("mixture.propose", str), Job("mixture.merge", str, answers=True)
SAMPLES = 3


@operator
async def mixture(
    run: Run,
    task: Any,
    agent: Part,
    models: list[ModelName] | None = None,
    aggregator: Part | None = None,
    layers: Rounds = 2,
) -> str:
    """By default the models are the front agent's and its fallbacks. A lone model is asked three times."""
    chosen = models or run.directory.models
    proposers = [PROPOSE.on(model) for model in (chosen if chosen[1:] else [*chosen] * SAMPLES)]
    answers: list[str] = []
    for layer in range(1, layers + 1):
        answers = await together(
            propose(run, agent, layer, n, task=task, answers=answers) for n, propose in enumerate(proposers, start=1)
        )
    return await MERGE(run, aggregator or agent, task=task, answers=answers)
