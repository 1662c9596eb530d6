"""/runs"""

from fastapi import APIRouter
from starlette.responses import PlainTextResponse

from app.api.common import MERMAID, Caller, Cursor, Limit, Page, example, page, page_example
from app.flow.mermaid import draw_run
from app.flow.outline import StepView
from app.runtime.runtime import RunView

router = APIRouter(tags=["runs"])

RUN = {
    "id": "665f1c0a3b2e1d4c9a7f03b58e6d2a41",
    "chat_id": "trip",
    "agent": "assistant",
    "status": "completed",
    "output": "It is 5.",
    "error": None,
    "usage": {"model_calls": 2, "input_tokens": 412, "output_tokens": 31, "seconds": 1.8},
    "created_at": 1798900000.0,
    "updated_at": 1798900002.0,
}
STEP = {"step": "panel/reviewer", "parent": "panel", "status": "completed", "after": [], "output_tokens": 31}


@router.get("/runs", responses=page_example(RUN))
async def list_runs(
    caller: Caller, chat_id: str | None = None, cursor: Cursor = None, limit: Limit = 50
) -> Page[RunView]:
    """Newest first."""
    runs = await caller.runtime.runs(caller.owner, chat_id, cursor or "~", limit + 1)
    return page(runs, limit, lambda run: run, lambda run: run.id)


@router.get("/runs/{run_id}", responses=example(RUN))
async def get_run(caller: Caller, run_id: str) -> RunView:
    return await caller.runtime.run(caller.owner, run_id)


@router.get("/runs/{run_id}/mermaid", response_class=PlainTextResponse, responses=MERMAID)
async def draw(caller: Caller, run_id: str) -> str:
    """The steps that the run has taken so far, as a Mermaid flowchart."""
    return draw_run(await caller.runtime.steps(caller.owner, run_id))


@router.get("/runs/{run_id}/steps", responses=page_example(STEP))
async def list_steps(caller: Caller, run_id: str) -> Page[StepView]:
    """The run as its first step, then those below it so far, then those that are only planned."""
    return Page(items=list((await caller.runtime.steps(caller.owner, run_id)).values()), next=None)


@router.post("/runs/{run_id}/cancel", responses=example(RUN | {"status": "cancelled", "output": None}))
async def cancel_run(caller: Caller, run_id: str) -> RunView:
    """End the run and withdraw its open requests. 409 if it had already completed or failed."""
    return await caller.runtime.cancel(caller.owner, run_id)
