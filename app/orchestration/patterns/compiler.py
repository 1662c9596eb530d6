"""A compiled tool DAG: one model call writes all the tool calls, which run with no model in between."""

from functools import partial
from typing import Any

from pydantic import Field

from app.core.encoding import Json
from app.core.run import Run
from app.core.spec import Texts
from app.flow.flow import Count, Part, operator
from app.orchestration.jobs import Form, Job, Rounds
from app.orchestration.patterns.tool_calls import Program, execute


class Joined(Form):
    answer: str
    more_calls_needed: bool = Field(False, description="True if other calls would give a better answer.")


COMPILE, JOIN = Job("compiler.compile", Program), Job("compiler.join", Joined)
UNFINISHED = "\n\n[The calls that were allowed for were not enough to finish this.]"


@operator
async def tool_dag(
    run: Run,
    task: Any,
    planner: Part,
    tools: Texts = ["*"],  # noqa: B006  # pydantic copies defaults
    rounds: Rounds = 2,
    at_once: Count = 8,
) -> str:
    offered = await run.call("tools", lambda run, _: run.directory.tools(tools, str(task)), None)
    compile, earlier = COMPILE.checked(lambda program: program.check(offered)), list[Json]()
    for round in range(1, rounds + 1):
        program = await compile(run, planner, round, task=task, tools=offered, earlier=earlier)
        earlier = [*earlier, *await run.call(f"calls-{round}", partial(execute, at_once), program)]
        joined = await JOIN(run, planner, round, task=task, calls=earlier)
        if not joined.more_calls_needed:
            return joined.answer
    return joined.answer + UNFINISHED
