"""How well and how fast tools are chosen: `python -m benchmarks.tools FOLDER`. Linux only.

The folder holds toole.json and bfcl.json, each `{"tools": {name: description}, "queries": [{query, tools}]}`.
"""

import asyncio
import json
import statistics
import sys
import tempfile
import time
from itertools import count, islice, pairwise
from pathlib import Path

import psutil
from pydantic_ai import ToolDefinition

from app.core.settings import Settings
from app.db.cache import Cache
from app.tools.search import Search
from app.tools.tool import Tool
from benchmarks.protocols import cpu_seconds
from tests.support.catalogue import serving, tool
from tests.support.gateway import Gateway, eventually
from tests.support.model import Model, call, script


def copies(described: dict[str, str], size: int) -> dict[str, str]:
    """The tools, repeated under other names until there are enough."""
    every = ((f"{name}{f'_{n}' * bool(n)}", text) for n in count() for name, text in described.items())
    return dict(islice(every, size))


async def rank_all(described: dict[str, str], queries: list[dict], cache: Cache, *, hybrid: bool = True) -> str:
    tools = {
        name: Tool(ToolDefinition(name=f"all_{name}", description=text), None, server="all", own_name=name)
        for name, text in described.items()
    }
    names = {found.name for found in tools.values()}
    search = Search(Settings(embedding_model=None if hybrid else "none:none"), cache, lambda: tools)
    await search.rank("", names, 1)
    while hybrid and search.kind != "hybrid":  # noqa: ASYNC110
        await asyncio.sleep(0.1)
    times, places = [], []
    for case in queries:
        began = time.perf_counter()
        best = [found.own_name for found in await search.rank(case["query"], names, 20)]
        times.append((time.perf_counter() - began) * 1000)
        places += [best.index(name) if name in best else 20 for name in case["tools"]]
    recalls = [f"{sum(place < k for place in places) / len(places):.3f}" if places else "" for k in (10, 20)]
    spread = f"{statistics.median(times):.1f} / {statistics.quantiles(times, n=20)[-1]:.1f}"
    return f"{len(tools)} | {search.kind} | {' | '.join(recalls)} | {spread}"


def serve(described: dict[str, str], queries: list[dict], folder: Path) -> str:
    tools, env = [tool(*item) for item in described.items()], {"HF_HUB_CACHE": None}
    gateway, starts = Gateway(folder, Model(), env=env, **serving("all", tools)), []
    try:
        for _ in range(2):
            began = time.perf_counter()
            gateway.restart()
            eventually(lambda: gateway.get("/health")["tool_search"] == "hybrid" or time.sleep(0.2), 600)
            starts.append(f"{time.perf_counter() - began:.1f}")
        names = {found["tool"]: name for name, found in gateway.tools().items()}
        asked = [case for case in queries if case["tools"][0] in names][:105]
        spent = []
        for case in asked:
            gateway.ask(script(call((names[case["tools"][0]], {}))) + case["query"])
            spent.append(cpu_seconds(gateway))
        cpu = statistics.median(after - before for before, after in pairwise(spent)) * 1000
        share = len(json.dumps(gateway.model.requests[-1]["tools"])) / len(json.dumps(tools))
        memory = psutil.Process(gateway.process.pid).memory_info().rss / 2**20
        return f"{len(tools)} | {' / '.join(starts)} | {cpu:.0f} | {share:.1%} | {memory:.0f}"
    finally:
        gateway.stop()


if __name__ == "__main__":
    toole, bfcl = (json.loads(Path(sys.argv[1], f"{name}.json").read_text()) for name in ("toole", "bfcl"))
    with tempfile.TemporaryDirectory() as scratch:
        cache = Cache(Path(scratch, "cache.db"))
        print("| Data | Tools | Search | Recall@10 | Recall@20 | Median / 95th percentile, ms |")
        for name, data in {"ToolE": toole, "BFCL": bfcl}.items():
            for hybrid in (False, True):
                print(f"| {name} | {asyncio.run(rank_all(data['tools'], data['queries'], cache, hybrid=hybrid))} |")
        unjudged = [case | {"tools": []} for case in bfcl["queries"]]
        print(f"| Copies | {asyncio.run(rank_all(copies(bfcl['tools'], 10_000), unjudged, cache))} |")
        print("| Tools | Hybrid after, s: first start / restart | CPU of a one-tool turn, ms | Sent | Memory, MB |")
        for size in (len(bfcl["tools"]), 10_000):
            (folder := Path(scratch, str(size))).mkdir()
            print(f"| {serve(copies(bfcl['tools'], size), bfcl['queries'], folder)} |")
