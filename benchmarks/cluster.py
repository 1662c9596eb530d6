"""What a turn and a live stream cost on SQLite, on PostgreSQL and on two replicas: `python -m benchmarks.cluster`."""

import statistics
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, suppress
from itertools import cycle
from pathlib import Path

import psutil

from tests.support.gateway import Gateway
from tests.support.model import Model, call, say, script
from tests.support.services import Postgres, Temporal

TURNS, STREAMS, WORDS, PACE = 100, 100, 400, 0.05
COUNTS = """
    SELECT pg_snapshot_xmax(pg_current_snapshot())::text::bigint, tup_inserted + tup_updated + tup_deleted
    FROM pg_stat_database WHERE datname = current_database()
"""
STATISTICS_SECONDS = 11  # in which an idle connection reports what it has done


def cpu_of(pids: list[int], *, children: bool = False) -> float:
    seconds = 0.0
    for process in map(psutil.Process, pids):
        for one in (process, *(process.children() if children else ())):
            with suppress(psutil.NoSuchProcess):
                seconds += sum(one.cpu_times()[: 4 if children else 2])
    return seconds


def answer(gateway: Gateway) -> float:
    began, stream = time.perf_counter(), gateway.send(script(say("one two three")))
    stream.until("text_delta")
    first = time.perf_counter() - began
    assert stream.finish().last["status"] == "completed"
    return first


def approval(gateway: Gateway) -> float:
    stream = gateway.send(script(call(("t_write", {"line": "x"}))))
    request, began = stream.until("run_waiting")["request_ids"][0], time.perf_counter()
    gateway.decide({"request_id": request})
    assert stream.finish().last["status"] == "completed"
    return time.perf_counter() - began


def live(gateway: Gateway) -> float:
    began = time.perf_counter()
    assert len(gateway.ask(script(say("word " * WORDS, pace=PACE))).text.split()) == WORDS
    return time.perf_counter() - began


def measure(gateways: list[Gateway], servers: list[list[int]], turn: Callable[[Gateway], float], at_once: int) -> str:
    def now() -> list[float]:
        ours = cpu_of([gateway.process.pid for gateway in gateways])
        return [1000 * seconds for seconds in (ours, *(cpu_of(pids, children=True) for pids in servers))]

    def written() -> list[int]:
        time.sleep(STATISTICS_SECONDS * bool(servers[0]))
        return list(gateways[0].sql(COUNTS)[0]) if servers[0] else [0, 0]

    rows, cpu, turns = written(), now(), cycle(gateways)
    with ThreadPoolExecutor(at_once) as pool:
        seconds = list(pool.map(turn, [next(turns) for _ in range(TURNS)]))
    figures = [(after - before) / TURNS for before, after in zip([*cpu, *rows], [*now(), *written()], strict=True)]
    return " | ".join(f"{figure:.1f}" for figure in (*figures, statistics.median(seconds) * 1000))


def main(stack: ExitStack) -> None:
    def folder() -> str:
        return stack.enter_context(tempfile.TemporaryDirectory())

    model, postgres = Model(), Postgres(folder(), durable=True).start()
    stack.callback(postgres.stop)
    stack.callback((temporal := Temporal(postgres).start()).stop)
    master = [int(Path(postgres.folder, "postmaster.pid").read_text().split()[0])]
    setups = {
        "SQLite": ({}, 1, [[], []]),
        "PostgreSQL": (postgres.variables(), 1, [master, []]),
        "Two replicas": (temporal.variables(), 2, [master, [temporal.process.pid]]),
    }
    print("| | On | Gateways' CPU, ms | PostgreSQL's | Temporal's | Transactions | Rows written | Wait, ms |")
    for name, (env, count, servers) in setups.items():
        gateways = [Gateway(Path(folder()), model, env=env).start() for _ in range(count)]
        try:
            for gateway in gateways * 5:
                approval(gateway)
            for turn, at_once in ((answer, 1), (approval, 1), (live, STREAMS)):
                print(f"| {turn.__name__} | {name} | {measure(gateways, servers, turn, at_once)} |", flush=True)
            print("Resident MB:", [psutil.Process(one.process.pid).memory_info().rss >> 20 for one in gateways])
        finally:
            for gateway in gateways:
                gateway.stop()


if __name__ == "__main__":
    with ExitStack() as resources:
        main(resources)
