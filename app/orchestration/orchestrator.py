"""Dispatch, verify, and then answer, dispatch again or plan again."""

from dataclasses import dataclass
from functools import partial
from typing import Any

from pydantic import Field, PositiveFloat

from app.core.encoding import Json, as_text
from app.core.errors import ModelError, PeerError, StepFailed
from app.core.run import Run, Step
from app.flow.flow import Count, Part, PartList, Parts, labelled, operator
from app.flow.leaves import Named
from app.orchestration.crew import Crew, Progress, do_round
from app.orchestration.jobs import Form, Job, Rounds, Score
from app.orchestration.plans import Plan

PASSES, WORTH_MENDING = 0.7, 0.4


class Verdict(Form):
    feedback: str = Field(description="What is wrong or missing, and how to mend it.")
    score: Score
    redo: list[str] = Field([], description="The ids of the tasks at fault.")


PLAN, VERIFY = Job("plan.plan", Plan), Job("plan.verify", Verdict)
SYNTHESIZE = Job("plan.synthesize", str)


@dataclass
class Outcome:
    goal: str
    results: list[Json]
    verdict: Verdict
    rounds: int

    @property
    def caveat(self) -> str:
        """For the end of the answer, so that it doesn't rest on a model to say so."""
        if (score := self.verdict.score) >= PASSES:
            return ""
        tried = f"{self.rounds} round{'s' * (self.rounds > 1)}"
        return f"\n\n[This work did not pass verification in {tried}. It scored {score:g}: {self.verdict.feedback}]"

    @property
    def report(self) -> Json:
        verdict = {"passed": not self.caveat, "score": self.verdict.score, "feedback": self.verdict.feedback}
        return {"goal": self.goal, **verdict, "results": self.results}


async def carry_out(run: Run, plan: Plan, crew: Crew, planner: Step, verifier: Step, rounds: int) -> Outcome:
    goal, progress = plan.goal, Progress(plan)
    due = list(progress.tasks)
    for round in range(1, rounds + 1):
        progress.results |= await run.call(f"round-{round}", partial(do_round, crew, progress, due), due)
        verdict = await _verify(run, verifier, round, {"goal": goal, "results": progress.report})
        outcome = Outcome(goal, progress.report, verdict or Verdict(score=0, feedback="The verifier failed."), round)
        if not verdict or verdict.score >= PASSES or round == rounds:
            break
        if verdict.score >= WORTH_MENDING:
            if not (due := progress.send_back(verdict.redo, verdict.feedback)):
                break
        else:
            before = progress.inherited | {f"round {round}": {"results": progress.report, "feedback": verdict.feedback}}
            lessons = await run.call(f"lessons-{round}", _lessons, goal)
            plan = await _plan_for(crew)(
                run, planner, round + 1, goal=goal, specialists=crew.about, before=before, lessons=lessons
            )
            progress = Progress(plan.model_copy(update={"goal": goal}), before)
            due = list(progress.tasks)
    await run.call("lesson", _learn, lesson_of(outcome, progress.plan))
    return outcome


def lesson_of(outcome: Outcome, plan: Plan) -> Json:
    steps = "; ".join(f"{task.specialist}: {task.task[:60]}" for task in plan.tasks)[:300]
    verdict = f"{'failed' if outcome.caveat else 'passed'} in round {outcome.rounds}. {outcome.verdict.feedback[:300]}"
    return {"lesson": f"Goal: {outcome.goal[:300]}\nPlan: {steps}\nIt {verdict}", "went_well": not outcome.caveat}


async def _learn(run: Run, learnt: Json) -> None:
    if viewer := run.directory.knowledge.viewer_of(run):
        await run.directory.knowledge.learn(viewer, "", **learnt)


async def _lessons(run: Run, goal: Any) -> list[str]:
    viewer = run.directory.knowledge.viewer_of(run)
    return (
        [item.text for item in await run.directory.knowledge.recalling.lessons(viewer, as_text(goal))] if viewer else []
    )


def _plan_for(crew: Crew) -> Job[Plan]:
    return PLAN.checked(lambda plan: plan.check(crew.about))


async def _verify(run: Run, verifier: Step, round: int, brief: Json) -> Verdict | None:
    """The work is done, and is not to be lost for want of a verdict."""
    if run.recall(f"unverified.{round}"):
        return None
    try:
        return await VERIFY(run, verifier, round, **brief)
    except (ModelError, PeerError, StepFailed):
        run.record(f"unverified.{round}", True)
        return None


@operator
async def orchestrate(
    run: Run,
    goal: Any,
    planner: Part,
    specialists: Parts | None = None,
    verifier: Part | None = None,
    synthesizer: Part | None = None,
    fallbacks: PartList | None = None,
    at_once: Count = 8,
    rounds: Rounds = 3,
    seconds: PositiveFloat = 900,
) -> str:
    """Plan for these specialists, or for all that are on offer."""
    steps = labelled(specialists or [])
    about = await run.call("specialists", lambda run, _: run.directory.introduce(steps), None)
    crew = Crew(steps or {name: Named(f"/{name}") for name in about}, about, fallbacks or [], at_once, seconds)
    plan = await _plan_for(crew)(
        run, planner, 1, goal=goal, specialists=about, lessons=await run.call("lessons", _lessons, goal)
    )
    outcome = await carry_out(
        run, plan.model_copy(update={"goal": as_text(goal)}), crew, planner, verifier or planner, rounds
    )
    return (
        await SYNTHESIZE.answering(not outcome.caveat)(run, synthesizer or planner, **outcome.report) + outcome.caveat
    )
