"""/api/agents"""

from contextlib import suppress
from typing import Literal

from fastapi import APIRouter
from pydantic import BaseModel
from starlette.responses import PlainTextResponse

from app.api.common import MERMAID, Caller, Limit, Offset, Page, next_offset, page_example
from app.catalog.entry import check_needs
from app.core.errors import NarthexError
from app.flow.mermaid import draw_flow

router = APIRouter(prefix="/api", tags=["agents"])

AGENT = {"name": "example_tools", "kind": "specialist", "description": "example: notes.", "tools": ["example_add"]}


class AgentView(BaseModel):
    name: str
    kind: Literal["agent", "flow", "specialist"]
    description: str
    server: str | None = None
    tools: list[str] = []


@router.get("/agents", responses=page_example(AGENT))
async def list_agents(caller: Caller, cursor: Offset = 0, limit: Limit = 1000) -> Page[AgentView]:
    """The agents, flows and specialists that can be named, each with the gateway's tools that it may use."""
    catalog = caller.catalog
    await catalog.services.toolbox.ready()
    specialists = await catalog.services.roster.refresh()
    tools = {name: list(step.kit().usable) for name, step in catalog.agent_steps.items()}
    views = [
        AgentView(
            name=name,
            kind="agent" if name in catalog.config.agents else "flow",
            description=about,
            tools=tools.get(name, []),
        )
        for name, about in catalog.listed.items()
    ]
    for name in (name for name in catalog.shelf.flows if name not in catalog.listed and name not in specialists):
        with suppress(NarthexError):  # it lacks a tool or a specialist
            await check_needs(catalog, await catalog.acting(name))
            views.append(AgentView(name=name, kind="flow", description=(await catalog.built(name)).description))
    views += [
        AgentView(
            name=name, kind="specialist", description=one.description, server=one.server, tools=[*(one.tools or ())]
        )
        for name, one in specialists.items()
        if name not in catalog.listed and catalog.allows(name)
    ]
    return Page(items=views[cursor : cursor + limit], next=next_offset(cursor, limit, len(views)))


@router.get("/agents/{name}/mermaid", response_class=PlainTextResponse, responses=MERMAID)
async def draw_agent(caller: Caller, name: str) -> str:
    """A flow as a Mermaid flowchart."""
    catalog = caller.catalog
    return draw_flow(name, (await catalog.built(catalog.known(name))).step, catalog.flow_named)
