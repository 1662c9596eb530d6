"""What flows cost beyond their steps' own work: `python -m benchmarks.flows`. Linux only."""

import json
import random
import statistics
import tempfile
import time
from pathlib import Path

from benchmarks.protocols import cpu_seconds
from tests.support.gateway import Gateway
from tests.support.mind import Asked, Mind, form
from tests.support.model import Model, call, say, script

SIZES, ROUNDS, PLANS = (10, 100, 1000), 3, 5
STEP = {"fill": "x"}
SHAPES = {
    "A chain": lambda size: {"chain": [STEP] * size},
    "In parallel": lambda size: {"parallel": [STEP] * size},
    "A graph, each step after two others": lambda size: {
        "graph": {f"s{n}": STEP for n in range(size)},
        "after": {f"s{n}": [f"s{n // 2}", f"s{n // 3}"] for n in range(1, size)},
    },
    "A chain of MCP calls": lambda size: {"chain": [{"tool": "t_read"}] * size},
    "A chain of agents": lambda size: {"chain": ["plain"] * size},
    "Agents, 8 at once": lambda size: {"parallel": ["plain"] * size, "at_once": 8},
}
FLOWS = {f"f{n}-{size}": shape(size) for n, shape in enumerate(SHAPES.values()) for size in SIZES}


def per_step(gateway: Gateway, flow: str, size: int) -> str:
    costs = []
    for _ in range(ROUNDS):
        before = cpu_seconds(gateway), time.perf_counter()
        gateway.output(flow, "Go.")
        costs.append((cpu_seconds(gateway) - before[0], time.perf_counter() - before[1]))
        gateway.model.requests.clear()
    return " / ".join(f"{statistics.median(some) / size * 1000:.2f}" for some in zip(*costs, strict=True))


def plan_against_its_critical_path(gateway: Gateway, seed: int) -> tuple[float, float]:
    """20 tasks of 0.2 to 2 s, each after up to three earlier ones. The time is that of the whole turn."""
    rng, tasks, ends = random.Random(seed), [], {}
    for id in (f"t{n}" for n in range(20)):
        after, seconds = rng.sample(list(ends), min(len(ends), rng.randrange(4))), rng.uniform(0.2, 2)
        ends[id] = seconds + max((ends[other] for other in after), default=0)
        tasks.append({"id": id, "task": str(seconds), "specialist": "writer", "after": after})

    def work(asked: Asked) -> str:
        time.sleep(float(asked["task"]))
        return "Done."

    gateway.model.mind({"plan.task": work, "plan.verify": form(feedback="", score=1)})
    began = time.perf_counter()
    stream = gateway.ask(script(call(("narthex_plan", {"goal": "All.", "tasks": tasks})), say("Done.")))
    assert json.loads(stream.of("tool_result")[-1]["content"])["passed"]
    return max(ends.values()), time.perf_counter() - began


def main(gateway: Gateway) -> None:
    gateway.start().output("f4-10", "Go.")
    print(f"| CPU / wall for each step, in ms | {' | '.join(f'{size:,} steps' for size in SIZES)} |\n{'|---' * 4}|")
    for n, name in enumerate(SHAPES):
        print(f"| {name} | {' | '.join(per_step(gateway, f'f{n}-{size}', size) for size in SIZES)} |")
    gateway.model.mind = Mind()
    print("\n| Critical path, s | Turn, s | Over |\n|---|---|---|")
    for seed in range(PLANS):
        critical, wall = plan_against_its_critical_path(gateway, seed)
        print(f"| {critical:.2f} | {wall:.2f} | {wall / critical - 1:.1%} |")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        served = Gateway(Path(folder), Model(), {"flows": FLOWS, "limits": {"model_calls": 2000}})
        try:
            main(served)
        finally:
            served.stop()
