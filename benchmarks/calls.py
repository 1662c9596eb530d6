"""A turn with one call to each of the gateway's own tools: `python -m benchmarks.calls`. It needs bubblewrap."""

import json
import statistics
import sysconfig
import tempfile
import time
from pathlib import Path
from shutil import copytree, ignore_patterns

from benchmarks.protocols import cpu_seconds
from tests.support.gateway import Gateway
from tests.support.model import Model, call, script
from tests.support.site import Site

ROUNDS = 7
API = {"openapi": "3.1.0", "paths": {"/{size}": {"get": {"parameters": [{"name": "size", "in": "path"}]}}}}
FILES = {"api.json": json.dumps(API), "work/small.txt": "a line\n" * 50, "work/large.txt": "a line\n" * 1_000_000}
CASES = {
    "An MCP tool, for comparison": ("t_read", {}),
    "An API": ("api_get_size", {"size": "small"}),
    "An API, 5 MB": ("api_get_size", {"size": "large"}),
    "Reading 50 lines": ("narthex_read_file", {"path": "small.txt"}),
    "Reading from a million lines": ("narthex_read_file", {"path": "large.txt", "start": 500_000}),
    "Editing 50 lines": ("narthex_edit_file", {"path": "small.txt", "old": "a", "new": "a", "all": True}),
    "Searching Python's library": ("narthex_search_files", {"path": "lib", "pattern": r"def \w+_nowhere"}),
    "A command": ("narthex_run_command", {"command": "true"}),
    "A script": ("narthex_run_code", {"code": "1 + 1"}),
    "A script with 100 calls": ("narthex_run_code", {"code": "for n in range(100): await t_read(n=n)"}),
}


def cost(gateway: Gateway, tool: str, arguments: dict) -> tuple[float, float]:
    before = cpu_seconds(gateway), time.perf_counter()
    result = gateway.ask(script(call((tool, arguments)))).of("tool_result")[-1]
    assert result["status"] == "success", result
    return cpu_seconds(gateway) - before[0], time.perf_counter() - before[1]


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder, Site() as site:
        site.answers["/large"] = [(200, {}, "word " * 2**20)]
        apis, rules = {"api": {"spec": "api.json", "base_url": site.url}}, [{"tools": "*", "rule": "allow"}]
        served = Gateway(Path(folder), Model(), {"workspace": "work", "openapi": apis, "approvals": rules}, files=FILES)
        left_out = ignore_patterns("__pycache__", "site-packages", "test", "config-*", "lib-dynload")
        copytree(sysconfig.get_path("stdlib"), Path(folder, "work/lib"), ignore=left_out)
        try:
            served.start()
            print("| A turn with | CPU / wall, in ms |\n|---|---|")
            for name, case in CASES.items():
                costs = zip(*(cost(served, *case) for _ in range(ROUNDS)), strict=True)
                print(f"| {name} | {' / '.join(f'{statistics.median(some) * 1000:.0f}' for some in costs)} |")
        finally:
            served.stop()
            site.shutdown()
