"""Which symbols matter most, and which files belong together."""

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from itertools import count
from math import log2

import graspologic_native
import rustworkx

from app.knowledge.graph.schema import Edge


def ranks_of(edges: Sequence[Edge]) -> dict[str, float]:
    """PageRank, as a multiple of the least. It is rounded to a power of two, so that a small change moves few."""
    numbers = defaultdict[str, int](count().__next__)
    graph: rustworkx.PyDiGraph[None, None] = rustworkx.PyDiGraph()
    graph.extend_from_edge_list(
        [(numbers[e.start], numbers[e.end]) for e in edges if e.kind != "defines" and not e.guessed]
    )
    ranks = list(rustworkx.pagerank(graph, tol=1e-9, max_iter=200).values())
    least = min(ranks, default=1)
    return {id: 2.0 ** round(log2(rank / least)) for id, rank in zip(numbers, ranks, strict=True)}


def communities_of(imports: Sequence[Edge], ranks: Mapping[str, float]) -> dict[str, str]:
    """By Leiden. Each goes by its highest ranked file."""
    links = Counter((min(edge.start, edge.end), max(edge.start, edge.end)) for edge in imports)
    if not links:
        return {}
    _, numbers = graspologic_native.leiden([(*pair, float(n)) for pair, n in sorted(links.items())], seed=1)
    heads: dict[int, str] = {}
    for id in sorted(numbers, key=lambda id: (-ranks.get(id, 0), id)):
        heads.setdefault(numbers[id], id)
    return {id: heads[number] for id, number in numbers.items()}
