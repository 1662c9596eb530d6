"""/health"""

from collections import Counter
from typing import Literal

from fastapi import APIRouter, Request
from pydantic import BaseModel

from app.api.common import example
from app.runtime.runtime import Runtime

router = APIRouter(tags=["health"])


class Health(BaseModel):
    status: Literal["ok", "degraded"]
    model: bool
    storage: bool
    mcp: dict[str, int]
    tool_search: Literal["lexical", "hybrid"]


HEALTHY = Health(
    status="ok", model=True, storage=True, mcp={"ready": 1, "connecting": 0, "down": 0}, tool_search="hybrid"
)


@router.get("/health", responses=example(HEALTHY.model_dump()), openapi_extra={"security": []})
async def health(request: Request) -> Health:
    """Always 200 while the gateway serves. `degraded` means no model, a failing disk, or a server or API down."""
    runtime: Runtime = request.app.state.runtime
    states = Counter(server.state for server in runtime.library.pool.servers.values())
    mcp = {"ready": states["ready"], "connecting": states["connecting"], "down": states["down"] + states["invalid"]}
    mcp |= {"waiting": states["waiting"]} if states["waiting"] else {}
    model, storage = runtime.library.models.usable, not runtime.db.writer.failing
    toolbox = runtime.library.toolbox
    well = model and storage and not mcp["down"] and not any(api.error for api in toolbox.apis.values())
    return Health(
        status="ok" if well else "degraded", model=model, storage=storage, mcp=mcp, tool_search=toolbox.search.kind
    )


@router.get("/ready", responses=example({"status": "ready"}), openapi_extra={"security": []})
async def ready(request: Request) -> dict[str, str]:
    """503 while no new run can be taken: the database or Temporal is away, or the gateway is stopping."""
    await request.app.state.runtime.check()
    return {"status": "ready"}
