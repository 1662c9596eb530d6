"""/api/agents"""

from typing import Literal

from fastapi import APIRouter
from pydantic import BaseModel

from app.agents.step import AgentStep
from app.api.common import Caller, Limit, Offset, Page, next_offset, page_example

router = APIRouter(prefix="/api", tags=["agents"])

AGENT = {"name": "example_tools", "kind": "specialist", "description": "example: notes.", "tools": ["example_add"]}


class AgentView(BaseModel):
    name: str
    kind: Literal["agent", "specialist"]
    description: str
    server: str | None = None
    tools: list[str]


@router.get("/agents", responses=page_example(AGENT))
async def list_agents(caller: Caller, cursor: Offset = 0, limit: Limit = 1000) -> Page[AgentView]:
    """The agents of `narthex.yaml` and then the specialists, each with the gateway's tools that it may use."""
    library = caller.runtime.library
    await library.toolbox.ready()
    specialists, catalog = await library.services.roster.refresh(), library.catalog
    views = [
        AgentView(
            name=name,
            kind="agent",
            description=spec.description,
            tools=list(step.kit().usable) if isinstance(step := catalog.steps[name], AgentStep) else [],
        )
        for name, spec in catalog.agents.items()
    ]
    views += [
        AgentView(
            name=name, kind="specialist", description=found.description, server=found.server, tools=[*found.tools]
        )
        for name, found in specialists.items()
        if name not in catalog.agents
    ]
    return Page(items=views[cursor : cursor + limit], next=next_offset(cursor, limit, len(views)))
