"""/api/graph and /api/code"""

from typing import Annotated

from fastapi import APIRouter, Query
from pydantic import BaseModel, Field

from app.api.common import Caller, Identified, Limit, Operator, Page, example, page_example
from app.catalog.registry import specialists_for
from app.core.encoding import Json
from app.core.errors import NotFound
from app.knowledge.code.repositories import AFFECTS, CALLERS
from app.knowledge.graph.schema import EDGES, GATEWAY, NodeKind
from app.knowledge.memory.memory import Viewer

router = APIRouter(prefix="/api", tags=["graph"])

Sought = Annotated[str, Query(min_length=1, max_length=1000, pattern=r"^[^\x00]+$")]
ALL = ("code", "memories", "runs", "registry")
SYMBOL = {"id": "symbol:5d41402a:shop/cart.py:Cart.add", "name": "Cart.add", "file": "shop/cart.py", "line": 12}
REACHED = SYMBOL | {"edge": "calls", "distance": 1, "guessed": False}
REPOSITORY = {"name": "shop", "path": "/srv/shop"}


class Folder(BaseModel, extra="forbid", json_schema_extra={"examples": [{"path": "/srv/shop"}]}):
    path: str = Field(max_length=4096)
    name: str | None = Field(None, pattern=r"^\w[\w.-]*$", max_length=100)


def _whole(items: list[Json]) -> Page[Json]:
    return Page(items=items, next=None)


async def _holders(caller: Identified) -> list[str]:
    await caller.runtime.library.toolbox.ready()
    await caller.runtime.library.services.roster.refresh()
    return [*caller.runtime.library.knowledge.holders_for(Viewer(caller.owner)), *[GATEWAY] * _sees_all_tools(caller)]


def _sees_all_tools(caller: Identified) -> bool:
    return caller.identity.operates or caller.catalog is caller.runtime.library.catalog


@router.get("/graph/nodes", responses=page_example({"id": "tool:example_add", "kind": "tool", "name": "example_add"}))
async def find_nodes(caller: Caller, kind: NodeKind, name: Sought = "^", limit: Limit = 50) -> Page[Json]:
    """By a part of the name, in any case."""
    return _whole(await caller.runtime.library.knowledge.graph.find(ALL, await _holders(caller), [kind], name, limit))


@router.get("/graph/node", responses=example(SYMBOL | {"out": [], "in": [REACHED]}))
async def get_node(caller: Caller, id: Sought, limit: Limit = 200) -> Json:
    """With its neighbours."""
    graph, holders = caller.runtime.library.knowledge.graph, await _holders(caller)
    if not (found := await graph.get(ALL, holders, [id])):
        raise NotFound(f"No node '{id[:100]}'. GET /api/graph/nodes finds them.")
    sides = {
        side: await graph.walk(holders, found, list(EDGES), inward=side == "in", limit=limit) for side in ("out", "in")
    }
    return found[0] | sides


@router.get("/graph/runs", responses=page_example({"question": "Add 2 and 3.", "status": "completed", "calls": []}))
async def past_runs(caller: Caller, q: Sought = "^", limit: Limit = 20) -> Page[Json]:
    """The causal view: the latest runs whose question has `q` in it, or that called such a tool."""
    return _whole(await caller.runtime.library.knowledge.causal(Viewer(caller.owner), q, limit))


@router.get("/graph/entity", responses=example({"entities": [{"name": "Porto", "type": "place"}], "memories": []}))
async def about_an_entity(caller: Caller, name: Sought, person: str = "", limit: Limit = 20) -> Json:
    """The entity view: the memories, runs, chats, documents and symbols that have this name in them."""
    return await caller.runtime.library.knowledge.entity(Viewer(caller.owner, person), name, limit)


@router.get("/graph/specialists", responses=page_example({"name": "example_tools", "tools": ["example_add"]}))
async def find_specialists(caller: Caller, q: Sought, limit: Limit = 5) -> Page[Json]:
    return _whole(await specialists_for(caller.catalog, q, limit))


@router.post(
    "/code/repositories", responses=example(REPOSITORY | {"files": 9, "parsed": 1, "symbols": 80, "skipped": {}})
)
async def index_a_folder(caller: Operator, body: Folder) -> Json:
    """Only what has changed since the last time is parsed. The folder is on the gateway's machine."""
    code = caller.runtime.library.knowledge.code
    report = await code.index(caller.owner, body.path, body.name)
    code.describe_soon(caller.owner)
    return report


@router.get("/code/repositories", responses=page_example(REPOSITORY))
async def list_repositories(caller: Caller) -> Page[Json]:
    paths = await caller.runtime.library.knowledge.code.of(caller.owner)
    return _whole([{"name": name, "path": path} for name, path in paths.items()])


@router.delete("/code/repositories/{name}", responses=example({"deleted": "shop"}))
async def delete_repository(caller: Caller, name: str) -> dict[str, str]:
    await caller.runtime.library.knowledge.code.delete(caller.owner, name)
    return {"deleted": name}


@router.get("/code/symbols", responses=page_example(SYMBOL))
async def find_symbols(caller: Caller, q: Sought, limit: Limit = 20) -> Page[Json]:
    return _whole(await caller.runtime.library.knowledge.code.search(caller.owner, q, limit))


@router.get("/code/callers", responses=page_example(REACHED))
async def find_callers(caller: Caller, name: Sought, limit: Limit = 100) -> Page[Json]:
    return _whole(await caller.runtime.library.knowledge.code.affected(caller.owner, name, 1, limit, CALLERS))


@router.get("/code/affected", responses=page_example(REACHED))
async def find_affected(
    caller: Caller, name: Sought, depth: Annotated[int, Query(ge=1, le=10)] = 3, limit: Limit = 100
) -> Page[Json]:
    """What calls, inherits from or imports it, and so on for `depth` steps."""
    return _whole(await caller.runtime.library.knowledge.code.affected(caller.owner, name, depth, limit, AFFECTS))
