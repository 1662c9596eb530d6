"""The tool with which the front agent writes a plan. Its own next message is the synthesis."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from typing import Any

from pydantic import ValidationError
from pydantic_ai import ToolFailed, ToolReturn

from app.agents.answers import CAVEAT
from app.core.encoding import Json, dumps
from app.core.errors import describe
from app.core.run import Run, Step
from app.flow.schemas import inlined
from app.guardrails.outlet import heard
from app.orchestration.crew import Crew
from app.orchestration.orchestrator import SYNTHESIZE, carry_out
from app.orchestration.plans import Plan
from app.orchestration.spec import OrchestratorSpec
from app.tools.own import own_tool
from app.tools.tool import Invocation, Tool

MOST_PLANS = 3
ACCEPTED = "a plan that was accepted"
ABOUT = (
    "For a large job only: have several specialists work on it, in parallel where they can. "
    "You get their results, verified, to write your answer from."
)


@dataclass
class Planning:
    spec: OrchestratorSpec
    specialists: Mapping[str, Step]
    planner: Step
    verifier: Step
    synthesizer: Step | None
    fallbacks: Sequence[Step]

    @property
    def tool(self) -> Tool:
        return own_tool("plan", ABOUT, self._accept, _parameters(), read_only=True, fixable=False)

    async def _accept(self, invocation: Invocation, goal: str, tasks: list[Json]) -> ToolReturn:
        run, spec = invocation.run, self.spec
        accepted = run.recall("crew", ACCEPTED)  # who is on offer may change before a replay
        about = accepted or await run.directory.introduce(self.specialists)
        try:
            plan = Plan.model_validate({"goal": goal, "tasks": tasks})
            plan.check(about)
        except ValueError as error:
            reason = describe(error.errors()) if isinstance(error, ValidationError) else error
            raise ToolFailed(f"The plan is not valid, and nothing was begun: {reason}") from None
        if not accepted:
            if run.count(ACCEPTED) >= MOST_PLANS:
                raise ToolFailed(
                    f"Nothing was begun, as a turn may have {MOST_PLANS} plans. Answer with what you have."
                )
            run.record("crew", about, ACCEPTED)
        crew = Crew(self.specialists, about, self.fallbacks, spec.at_once, spec.seconds)
        done = await run.call("plan", lambda run, _: self._carry_out(run, plan, crew), plan)
        return ToolReturn(await heard(run, done["said"]), metadata={CAVEAT: done["caveat"]})

    async def _carry_out(self, run: Run, plan: Plan, crew: Crew) -> Json:
        outcome = await carry_out(run, plan, crew, self.planner, self.verifier, self.spec.rounds)
        report = outcome.report
        said = await SYNTHESIZE(run, self.synthesizer, **report) if self.synthesizer else dumps(report)
        return {"said": said, "caveat": outcome.caveat}


@cache
def _parameters() -> Json:
    """Every request of the front agent carries this, so it is kept short."""
    return dict(_lean(inlined(Plan.model_json_schema()))["properties"])


def _lean(schema: Any) -> Any:
    if not isinstance(schema, dict):
        return schema
    return {key: _lean(part) for key, part in schema.items() if key not in ("title", "default", "pattern")}
