"""Traces at an OTLP receiver, metrics, and the log."""

import json
import signal
from collections import Counter

from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest
from prometheus_client.parser import text_string_to_metric_families

from tests.support.gateway import TOKEN
from tests.support.model import call, say, script
from tests.support.site import Site

SECRET, TRACE = "Zanzibar", "0af7651916cd43dd8448eb211c80319c"


def spans_at(site):
    requests = [ExportTraceServiceRequest.FromString(heard.body) for heard in site.at("/v1/traces")]
    return [
        span for one in requests for some in one.resource_spans for scope in some.scope_spans for span in scope.spans
    ]


def lineages(spans):
    by_id = {span.span_id: span for span in spans}

    def lineage(span):
        return [*(lineage(by_id[span.parent_span_id]) if span.parent_span_id in by_id else []), span.name]

    return [" > ".join(lineage(span)) for span in spans]


def test_a_run_is_one_tree_across_a_restart_an_mcp_server_and_a_peer(launch):
    site, bearer = Site(), {"Authorization": f"Bearer {TOKEN}"}
    env = {"OTEL_EXPORTER_OTLP_ENDPOINT": site.url}
    far = launch(env=env)
    agents = {"assistant": {"delegates": ["peer"]}, "peer": {"a2a": far.url, "headers": bearer}}
    near = launch({"agents": agents}, {"far": {"url": f"{far.url}/mcp", "headers": bearer}}, env)
    turn = script(call(("far_assistant", {"query": SECRET})), call(("narthex_ask_peer", {"task": SECRET})), say(SECRET))
    request = near.send(turn, headers={"traceparent": f"00-{TRACE}-b7ad6b7169203331-01"}).until("approval_required")
    near.get("/chats", q=SECRET)
    near.restart(signal.SIGTERM).decide(request)
    assert near.attach(request["run_id"]).finish().last["output"] == SECRET
    near.ask("Another")
    for gateway in (near, far):
        gateway.stop(signal.SIGTERM)

    spans = spans_at(site)
    tree = lineages([span for span in spans if span.trace_id.hex() == TRACE])
    assert all(line.startswith("POST /stream") for line in tree), tree
    run = "POST /stream > submit > invoke_agent assistant"
    assert Counter(tree)[f"{run} > chat scripted"] == 3
    for tool in ("far_assistant", "narthex_ask_peer"):
        assert any(
            line.startswith(f"{run} > execute_tool {tool} > ") and line.endswith("chat scripted") for line in tree
        ), "\n".join(tree)
    chats = [span for span in spans if span.name == "chat scripted"]
    assert (len(chats), len({span.trace_id for span in chats})) == (6, 2)
    assert {"gen_ai.request.model", "gen_ai.usage.input_tokens"} <= {attribute.key for attribute in chats[0].attributes}
    assert not any(SECRET.encode() in heard.body for heard in site.heard)


def test_content_is_traced_only_when_asked_for(launch):
    site = Site()
    env = {"OTEL_EXPORTER_OTLP_ENDPOINT": site.url, "OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT": "true"}
    (gateway := launch(env=env)).use("t_read", {"place": SECRET})
    gateway.stop(signal.SIGTERM)
    assert {span.name for span in spans_at(site) if SECRET in str(span)} == {"chat scripted", "execute_tool t_read"}


def test_metrics_and_a_structured_log(launch):
    gateway = launch({"agents": {"broken": {"model": "openai-chat:broken"}}}, env={"NARTHEX_LOG_FORMAT": "json"})
    gateway.use("t_read")
    failed = gateway.ask("Hi", agent="broken").run_id
    gateway.send(script(call(("t_write", {"line": "x"})))).until("run_waiting")
    monitor = gateway.member("monitor")
    families = text_string_to_metric_families(monitor.http.get("/metrics").text)
    samples = {(sample.name, *sample.labels.values()): sample.value for family in families for sample in family.samples}
    expected = {
        ("narthex_runs_total", "assistant", "completed"): 1,
        ("narthex_runs_total", "broken", "failed"): 1,
        ("narthex_tokens_total", "assistant", "input"): 40,
        ("narthex_tool_calls_total", "success", "t_read"): 1,
        ("narthex_run_seconds_count",): 2,
        ("narthex_live_runs", "waiting"): 1,
        ("narthex_open_requests",): 1,
    }
    assert {key: samples[key] for key in expected} == expected
    assert monitor.http.get("/chats").status_code == 403
    lines = [json.loads(line) for line in gateway.log.splitlines() if line.startswith("{")]
    assert [(line["level"], line.get("status")) for line in lines if line.get("run_id") == failed] == [
        ("WARNING", None),
        ("INFO", "failed"),
    ]
