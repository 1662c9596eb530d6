"""/metrics"""

from collections import Counter
from collections.abc import Mapping
from importlib import import_module
from itertools import accumulate
from types import SimpleNamespace
from typing import Any

from fastapi import APIRouter, Response
from starlette.responses import PlainTextResponse

from app.api.common import Monitor, example
from app.api.guard import METRICS
from app.core.events import LIVE
from app.core.loading import importing
from app.db import outbox, requests, runs
from app.runtime.metrics import BUCKETS, COUNTERS, Metrics

router = APIRouter(tags=["operations"])

SAMPLE = example('narthex_runs_total{agent="assistant",status="completed"} 2.0\n', "text/plain")


@router.get(METRICS, response_class=PlainTextResponse, responses=SAMPLE)
async def metrics(caller: Monitor) -> Response:
    """In Prometheus's text format."""
    runtime, client = caller.runtime, await importing(lambda: import_module("prometheus_client"))
    core, db = client.metrics_core, runtime.db
    live = dict.fromkeys(LIVE, 0) | {row.status: row.runs for row in await db.read(runs.COUNT_LIVE)}
    states = Counter[str](server.state for server in runtime.library.pool.servers.values())
    families = [
        *_counted(core, runtime.metrics),
        _gauge(core, "live_runs", "Runs that have not ended.", "status", live),
        _gauge(core, "mcp_servers", "MCP servers.", "state", states),
        core.GaugeMetricFamily("narthex_open_requests", "Open requests.", (await db.read(requests.COUNT_OPEN))[0][0]),
        core.GaugeMetricFamily("narthex_outbox", "Webhooks still to be sent.", (await db.read(outbox.COUNT))[0][0]),
        *client.PROCESS_COLLECTOR.collect(),
    ]
    return Response(
        client.generate_latest(SimpleNamespace(collect=lambda: families)), media_type=client.CONTENT_TYPE_PLAIN_0_0_4
    )


def _counted(core: Any, counted: Metrics) -> list[Any]:
    totals = accumulate(counted.durations[position] for position in range(len(BUCKETS) + 1))
    buckets = list(zip([*map(str, BUCKETS), "+Inf"], totals, strict=True))
    families = [core.HistogramMetricFamily("narthex_run_seconds", "Working time of runs.", buckets, counted.seconds)]
    for name, (about, labels) in COUNTERS.items():
        families.append(family := core.CounterMetricFamily(f"narthex_{name}", about, labels=labels))
        for values, count in counted.counts[name].items():
            family.add_metric(values, count)
    return families


def _gauge(core: Any, name: str, about: str, label: str, counts: Mapping[Any, int]) -> Any:
    family = core.GaugeMetricFamily(f"narthex_{name}", about, labels=[label])
    for value, count in counts.items():
        family.add_metric([value], count)
    return family
