"""What the graph may hold."""

from collections.abc import Sequence
from typing import Any, Literal, NamedTuple, get_args

NodeKind = Literal["memory", "entity", "chat", "run", "call", "agent", "peer", "skill", "tool", "file", "symbol"]
CODE = ("file", "symbol")
EDGES = {
    "mentions": (("memory", "run"), ("entity",)),
    "within": (("memory", "run"), ("chat",)),
    "made": (("run",), ("call",)),
    "uses": (("agent",), ("tool", "skill", "agent", "peer")),
    "implemented_by": (("tool",), ("symbol",)),
    "imports": (("file",), ("file",)),
    "defines": (CODE, ("symbol",)),
    "inherits": (("symbol",), ("symbol",)),
    "calls": (CODE, ("symbol",)),
}
SHARED = ("entity", "chat")
"""No one source has these, and they last as long as an edge leads to them."""
EVERYONE = "everyone"
"""The holder of the default tenant's team memories."""
GATEWAY = "gateway"
"""The holder of the agents and tools."""


class Node(NamedTuple):
    id: str
    """It begins with its kind and a colon."""
    holder: str
    """Who may see it."""
    name: str
    data: dict[str, Any]
    rank: float = 0


class Edge(NamedTuple):
    start: str
    end: str
    kind: str
    guessed: bool = False


class Source(NamedTuple):
    """All that comes from one thing, such as a memory or a file. It is replaced whole."""

    key: str
    version: str
    nodes: Sequence[Node]
    edges: Sequence[Edge]


def kind_of(id: str) -> str:
    return id.partition(":")[0]


def check(nodes: Sequence[Node], edges: Sequence[Edge]) -> None:
    for kind in {kind_of(node.id) for node in nodes}.difference(get_args(NodeKind)):
        raise ValueError(f"the graph has no nodes of the kind '{kind}'")
    for start, kind, end in {(kind_of(edge.start), edge.kind, kind_of(edge.end)) for edge in edges}:
        if kind not in EDGES or start not in EDGES[kind][0] or end not in EDGES[kind][1]:
            raise ValueError(f"the graph has no edge '{kind}' from a {start} to a {end}")
