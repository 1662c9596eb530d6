"""Feedback on runs, and the trials that `narthex eval` and `narthex improve` are made of."""

from typing import Annotated, Any, Literal

from fastapi import APIRouter
from pydantic import BaseModel, Field

from app.api.common import Admin, Caller, Person, example
from app.catalog.specs import FRONT_AGENT
from app.core.encoding import Json
from app.core.errors import Conflict, Forbidden, Invalid
from app.core.events import ENDINGS
from app.db import learning, runs
from app.db.writer import Write
from app.knowledge.memory.history import pasts
from app.knowledge.memory.memory import Viewer
from app.runtime.trials import Trial, try_out

router = APIRouter(tags=["learning"])


class Feedback(BaseModel, extra="forbid", json_schema_extra={"examples": [{"rating": "bad", "comment": "Too long."}]}):
    rating: Literal["good", "bad"]
    comment: Annotated[str, Field(max_length=2000)] = ""


class Attempt(BaseModel, extra="forbid", json_schema_extra={"examples": [{"input": "What is 2 + 3?"}]}):
    input: Any
    agent: str = Field(FRONT_AGENT, max_length=256)
    instructions: str | None = Field(None, description="In place of the agent's own.")


@router.post("/runs/{run_id}/feedback", responses=example({"rating": "bad", "comment": "Too long."}))
async def give_feedback(caller: Person, run_id: str, body: Feedback) -> Feedback:
    """It replaces any earlier feedback, and is recalled as a lesson when a like question is asked."""
    runtime, knowledge = caller.runtime, caller.runtime.library.knowledge
    if (await runtime.run(caller.owner, run_id)).status not in ENDINGS:
        raise Conflict("The run has not ended.")
    body.comment = knowledge.memories.clean(await runtime.screened_text(body.comment))
    await runtime.db.write(Write(runs.CHANGE, {"run": run_id, "feedback": body}))
    for past in (
        past for past in await pasts(runtime.db, [run_id]) if knowledge.memories.spec.enabled and not past.shared_key
    ):
        tools = ", ".join(dict.fromkeys(f"{tool} ({status})" for tool, status in past.calls)) or "none"
        found = f"The user found the answer {body.rating}. {body.comment[:400]}"
        lesson = f"Asked: {past.question[:300]}\n{found}\nTools: {tools}"
        await knowledge.learn(
            Viewer(caller.owner, "", past.chat_id), f"run {run_id}", lesson, went_well=body.rating == "good"
        )
    return body


@router.get("/api/agents/{name}/failures", responses=example({"instructions": "Be brief.", "runs": []}))
async def list_failures(caller: Admin, name: str) -> Json:
    """An agent's instructions, and its last 20 runs that failed or were rated bad."""
    runtime, catalog = caller.runtime, caller.catalog
    if catalog.known(name) not in catalog.agent_steps:
        raise Invalid(f"'{name}' is not one of narthex.yaml's agents that take instructions.")
    ids = [row.id for row in await runtime.db.read(learning.BAD_RUNS, owner=caller.owner, agent=name)]
    told = {"question", "answer", "error", "feedback", "calls"}
    bad = [past.model_dump(include=told) for past in await pasts(runtime.db, ids)]
    return {"instructions": catalog.config.agents[name].instructions or "", "runs": bad}


@router.post("/api/trials", responses=example({"output": "It is 5.", "error": None, "calls": [], "dollars": 0.001}))
async def run_a_trial(caller: Caller, body: Attempt) -> Trial:
    """Run an agent with no memory, deny whatever it asks for, and keep no chat."""
    if body.instructions is not None and caller.identity.role != "admin":
        raise Forbidden("instructions: only an admin can replace an agent's.")
    return await try_out(caller.runtime, caller.identity, body.agent, body.input, body.instructions)
