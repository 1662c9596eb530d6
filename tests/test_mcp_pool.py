import json
import os
import re
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest

from tests.support.gateway import API_KEY, STDIO_SERVER, TOKEN, alive, eventually, free_port, listening, unique
from tests.support.model import call, script
from tests.support.stdio_server import PIXEL

SDK_SERVER = [sys.executable, str(Path(__file__).parent / "support/sdk_server.py")]
ALLOW_ALL = {"approvals": [{"tools": "*", "rule": "allow"}]}


def pid_of(gateway, server="t"):
    return int(gateway.use(f"{server}_pid")["content"])


def test_tools_are_listed_paged_and_ranked(gateway):
    assert {"server": "t", "tool": "read", "description": "Does read."}.items() <= gateway.tools()["t_read"].items()
    first = gateway.get("/mcp/tools", limit=10)
    rest = gateway.get("/mcp/tools", cursor=first["next"])
    assert ([tool["name"] for tool in first["items"] + rest["items"]], rest["next"]) == (list(gateway.tools()), None)
    assert gateway.get("/mcp/tools", q="does something huge", limit=1)["items"][0]["name"] == "t_huge"


def test_a_malformed_reply_ends_its_call(gateway, line):
    assert gateway.use("t_allowed", {"line": line, "malformed": True})["status"] == "unknown"


def test_a_tool_error_goes_to_the_model(gateway):
    assert {"status": "failed", "content": "did fail"}.items() <= gateway.use("t_fail").items()


@pytest.mark.parametrize("made", [("t_nothing", {}), ("t_read", '{"broken'), ("t_read", "[1, 2]")])
def test_a_malformed_call_goes_back_to_the_model(gateway, chat, made):
    stream = gateway.ask(script(call(made), call(("t_read", {}))), chat)
    assert [event["status"] for event in stream.of("tool_result")] == ["retried", "success"]
    assert gateway.ask("next", chat).last["status"] == "completed"


def test_an_image_result_reaches_the_model_or_is_described_to_one_that_refuses_it(gateway, model):
    gateway.ask(prompt := script(call(("t_image", {}))))
    assert PIXEL in str(model.requests_for(prompt)[-1])
    assert "could not be given" in gateway.ask(script(call(("t_image", {}))), agent="blind").text


def test_a_child_does_not_see_our_keys(gateway):
    seen = gateway.use("t_env")["content"]
    assert "PATH" in json.loads(seen) and API_KEY not in seen and TOKEN not in seen


def test_a_five_megabyte_result_becomes_an_excerpt_that_can_be_read_on(gateway, model, chat):
    content = gateway.use("t_huge", chat=chat)["content"]
    assert len(json.dumps(model.requests[-1])) < 40_000
    more = json.loads(re.search(r"\{.*\}", content)[0])
    assert gateway.use("narthex_read_result", more, chat=chat)["content"].startswith("000002000 ")
    assert (
        gateway.use("narthex_read_result", more | {"offset": 4_999_990}, chat=chat)["content"] == "000499999 \n[End.]"
    )
    gateway.use("t_huge", chat=(other := unique()))
    assert gateway.use("narthex_read_result", more, chat=other)["status"] == "failed"


def test_cancelling_one_of_twenty_calls_leaves_the_rest(gateway, line):
    streams = [gateway.send(script(call(("t_read", {"line": line, "seconds": 2})))) for _ in range(20)]
    gateway.cancel(streams[-1].until("tool_call")["run_id"])
    assert [stream.finish().text for stream in streams[:-1]] == [f"did {line}"] * 19


def test_a_dead_server_is_reported_and_the_next_call_works(launch, line):
    gateway = launch()
    os.kill(first := pid_of(gateway), signal.SIGKILL)
    eventually(lambda: gateway.get("/health")["status"] == "degraded")
    assert gateway.use("t_allowed", {"line": line})["status"] == "success"
    assert (pid_of(gateway) != first, gateway.get("/health")["status"]) == (True, "ok")

    again = gateway.send(script(call(("t_crash", {"line": f"{line}!"})), call(("t_crash", {"line": "reworded"}))))
    assert again.until("tool_result")["status"] == "unknown"
    assert again.until("approval_required")["tool"] == "t_crash"
    assert (gateway.effects(f"{line}!"), gateway.effects("reworded")) == (1, 0)


def test_timeouts_and_the_breaker(launch, line):
    gateway = launch(servers={"t": STDIO_SERVER | {"timeoutSeconds": 0.3}}, env={"NARTHEX_BREAKER_SECONDS": "1.5"})
    slow = {"line": line, "seconds": 5}
    assert (gateway.use("t_allowed", slow)["status"], gateway.effects(line)) == ("unknown", 1)
    assert (gateway.use("t_read", slow)["status"], gateway.effects(line)) == ("failed", 3)
    assert gateway.server("t")["breaker"] == "closed"
    gateway.use("t_read", slow)
    assert gateway.server("t")["breaker"] == "open"
    assert ("keeps failing" in gateway.use("t_read", slow)["content"], gateway.effects(line)) == (True, 5)

    eventually(lambda: gateway.server("t")["breaker"] == "half_open")
    gateway.use("t_read", slow)
    assert (gateway.server("t")["breaker"], gateway.effects(line)) == ("open", 6)
    eventually(lambda: gateway.server("t")["breaker"] == "half_open")
    assert (gateway.use("t_read")["status"], gateway.server("t")["breaker"]) == ("success", "closed")


def test_bad_servers_fail_alone(launch):
    gateway = launch(
        servers={
            "t": STDIO_SERVER | {"env": {"NOISY": "1"}},
            "hangs": {"command": sys.executable, "args": ["-c", "import sys; sys.stdin.read()"]},
            "missing": {"command": "no-such-program"},
            "dies": {"command": sys.executable, "args": ["-c", "raise SystemExit('set FOO first')"]},
            "unset": STDIO_SERVER | {"env": {"A": "${NOT_SET}"}},
            "unreachable": {"url": f"http://127.0.0.1:{free_port()}/mcp"},
        }
    )
    assert gateway.server("hangs")["state"] == "connecting"
    assert gateway.use("t_read")["status"] == "success"
    for name, cause in {
        "missing": "no-such-program",
        "dies": "set FOO first",
        "unset": "NOT_SET",
        "unreachable": "connect",
    }.items():
        assert cause in gateway.server(name)["error"]
    assert gateway.get("/health")["mcp"] == {"ready": 1, "connecting": 1, "down": 4}


def test_reload_restarts_only_what_changed_and_drops_no_call(launch, line):
    gateway = launch(servers={"t": STDIO_SERVER, "same": STDIO_SERVER, "gone": STDIO_SERVER})
    before = {name: pid_of(gateway, name) for name in ("t", "same", "gone")}
    flying = gateway.send(script(call(("t_allowed", {"line": line, "seconds": 2}))))
    eventually(lambda: gateway.effects(line))

    gateway.configure(
        {"agents": {"added": {}}}, {"t": STDIO_SERVER | {"env": {"A": "1"}}, "same": STDIO_SERVER, "new": STDIO_SERVER}
    )
    changes = gateway.http.post("/mcp/reload").json()
    assert (changes["started"], changes["restarted"], changes["stopped"]) == (["new"], ["t"], ["gone"])
    assert (pid_of(gateway) != before["t"], pid_of(gateway, "same")) == (True, before["same"])
    assert flying.until("tool_result")["status"] == "success"
    eventually(lambda: not alive(before["t"]) and not alive(before["gone"]))

    gateway.configure({"agents": {"added": {"instruction": "x"}}}, {})
    assert gateway.http.post("/mcp/reload").status_code == 422
    assert gateway.use("new_read", agent="added")["status"] == "success"

    gateway.use("t_grow", {"name": "fresh"})
    eventually(lambda: "t_fresh" in gateway.tools())


@pytest.mark.parametrize("how", ["reload", "stop"])
def test_a_child_behind_a_shell_that_ignores_eof_is_ended(launch, how):
    line = " ".join([STDIO_SERVER["command"], *STDIO_SERVER["args"]])
    gateway = launch(servers={"t": {"command": "sh", "args": ["-c", f"{line}; true"], "env": {"STUBBORN": "1"}}})
    child = pid_of(gateway)
    if how == "reload":
        gateway.configure(servers={})
        gateway.http.post("/mcp/reload")
    else:
        gateway.stop(signal.SIGTERM)
    eventually(lambda: not alive(child), 10)


def test_odd_names_and_schemas(launch, tmp_path):
    schemas = {
        "a.b": {"$schema": "http://json-schema.org/draft-07/schema#", "type": ["object", "null"]},
        "a_b": True,
        "long" * 20: {"type": "object", "properties": {"list": {"type": "array"}, "any": True}},
        "long" * 21: {
            "$ref": "#/definitions/it",
            "definitions": {"it": {"properties": {"next": {"$ref": "#/definitions/it"}}}},
        },
        "dangling": {"type": "object", "properties": {"x": {"$ref": "#/nowhere"}}},
        "scalar": {"type": "string"},
    }
    (tmp_path / "tools.json").write_text(
        json.dumps([{"name": name, "inputSchema": schema} for name, schema in schemas.items()])
    )
    odd = STDIO_SERVER | {"args": [*STDIO_SERVER["args"], str(tmp_path / "tools.json")]}
    gateway = launch(
        ALLOW_ALL,
        {"one": odd, "my two": odd | {"includeTools": ["a*"], "excludeTools": ["ask"], "disabledTools": ["allowed"]}},
    )
    tools = gateway.tools()
    assert gateway.server("one")["left_out"].keys() == {"dangling", "scalar"}
    assert [tool["tool"] for tool in tools.values() if tool["server"] == "my two"] == ["a.b", "a_b"]
    for name, tool in tools.items():
        if tool["tool"] in schemas:
            assert gateway.use(name)["content"] == f"did {tool['tool']}"
    assert gateway.restart().tools() == tools


def test_a_question_reaches_the_user_and_stops_the_clock(launch):
    gateway = launch(servers={"t": STDIO_SERVER | {"timeoutSeconds": 0.5}}, env={"NARTHEX_UNLOAD_SECONDS": "0.05"})
    stream = gateway.send(script(call(("t_ask", {}))))
    request = stream.until("approval_required")
    assert (request["kind"], request["message"], request["schema"]["required"]) == ("input", "Which city?", ["city"])
    time.sleep(1)
    assert "content.city" in gateway.decide(request, content={"city": 5}).json()["detail"]
    gateway.decide(request, content={"city": "Oslo"})
    assert json.loads(stream.finish().text) == {"action": "accept", "content": {"city": "Oslo"}}

    stream = gateway.send(script(call(("t_ask", {}))))
    gateway.decide(stream.until("approval_required"), "deny")
    assert json.loads(stream.finish().text) == {"action": "decline"}

    stream = gateway.send(script(call(("t_ask", {}))))
    gateway.cancel(stream.until("approval_required")["run_id"])
    assert (stream.finish().last["status"], gateway.requests(stream.run_id)) == ("cancelled", [])
    assert "Traceback" not in gateway.log


def test_a_question_that_could_be_for_either_of_two_calls_is_declined(gateway, line):
    other = gateway.send(script(call(("t_read", {"line": line, "seconds": 30}))))
    eventually(lambda: gateway.effects(line))
    assert json.loads(gateway.use("t_ask")["content"]) == {"action": "decline"}
    gateway.cancel(other.run_id)


def test_sampling_is_off_unless_the_server_is_given_it(launch, model):
    gateway = launch(servers={"t": STDIO_SERVER, "trusted": STDIO_SERVER | {"sampling": True}})
    assert "code" in json.loads(gateway.use("t_sample")["content"])
    assert not model.requests_for("Hello from a server")
    stream = gateway.ask(script(call(("trusted_sample", {}))))
    assert (json.loads(stream.text)["content"]["text"], stream.last["usage"]["model_calls"]) == ("ok", 3)


def test_a_question_on_the_stateless_revision_survives_a_crash(launch, remote, line):
    server = remote("http")
    gateway = launch(ALLOW_ALL, {"t": server.entry})
    stream = gateway.send(script(call(("t_book", {"line": line}))))
    request = stream.until("approval_required")
    assert gateway.restart().decide(request, content={"city": "Oslo"}).status_code == 200
    assert gateway.attach(stream.run_id).finish().text == "seat 7 to Oslo"
    assert server.effects() == [f"{line} asked", line]


class Remote:
    def __init__(self, kind, folder):
        self.kind, self.folder, self.port = kind, folder, free_port()
        self.entry = {
            "url": f"http://127.0.0.1:{self.port}/mcp",
            "headers": {"Authorization": "Bearer upstream-secret"},
        }
        self.start()

    def start(self):
        self.process = subprocess.Popen([*SDK_SERVER, self.kind, str(self.port)], cwd=self.folder)
        eventually(lambda: listening(self.port))

    def stop(self):
        self.process.kill()
        self.process.wait()

    def effects(self):
        return (self.folder / "effects").read_text().splitlines()


@pytest.fixture
def remote(tmp_path):
    started = []
    yield lambda kind: started.append(Remote(kind, tmp_path)) or started[-1]
    for server in started:
        server.stop()


@pytest.mark.parametrize("kind", ["http", "handshake", "resumable", "sse"])
def test_remote_servers(launch, remote, kind):
    server = remote(kind)
    gateway = launch(ALLOW_ALL, {"t": server.entry, "keyless": {"url": server.entry["url"]}})
    assert gateway.use("t_allowed", {"line": "first"})["content"] == "did first"
    assert "Cut at" in gateway.use("t_huge")["content"]
    assert "401" in gateway.server("keyless")["error"]
    assert "upstream-secret" not in json.dumps(gateway.get("/mcp/config")) + gateway.log
    gateway.use("t_grow")
    eventually(lambda: "t_grown" in gateway.tools())

    flying = gateway.send(script(call(("t_allowed", {"line": "in flight", "seconds": 30}))))
    eventually(lambda: "in flight" in server.effects())
    server.stop()
    assert flying.until("tool_result")["status"] == "unknown"
    assert "nothing was done" in gateway.use("t_allowed", {"line": "while down"})["content"]
    assert gateway.server("t")["state"] == "down"
    server.start()
    assert gateway.use("t_allowed", {"line": "back"})["status"] == "success"

    server.stop()
    server.start()
    assert gateway.use("t_allowed", {"line": "new session"})["status"] == "success"
    assert server.effects() == ["first", "in flight", "back", "new session"]


def test_http_statuses_say_whether_a_write_may_have_run(launch, remote):
    server = remote("handshake")
    gateway = launch(ALLOW_ALL, {"t": server.entry})
    gateway.tools()
    for status, outcome in {404: "success", 400: "success", 504: "unknown"}.items():
        (server.folder / "status").write_text(str(status))
        assert gateway.use("t_allowed", {"line": str(status)})["status"] == outcome
    assert server.effects() == ["404", "400"]


def test_a_busy_server_keeps_its_call_and_a_hung_one_is_restarted(launch):
    gateway = launch(env={"NARTHEX_CONNECT_SECONDS": "2"}, servers={"t": STDIO_SERVER})
    assert gateway.use("t_allowed", {"hog": 3, "line": "hog"})["content"] == "did hog"

    gateway.configure(servers={"t": STDIO_SERVER | {"timeoutSeconds": 0.3}})
    gateway.http.post("/mcp/reload")
    hung = pid_of(gateway)
    for _ in range(3):
        gateway.use("t_read", {"seconds": 60})
    eventually(lambda: not alive(hung))


def test_an_approved_call_waits_for_a_server_that_is_late_after_a_restart(launch, line):
    start = " ".join([STDIO_SERVER["command"], *STDIO_SERVER["args"]])
    gateway = launch(servers={"t": {"command": "sh", "args": ["-c", f"test ! -e late && exec {start}"]}})
    stream = gateway.send(script(call(("t_write", {"line": line}))))
    request = stream.until("approval_required")
    (gateway.folder / "late").touch()
    gateway.restart().decide(request)
    eventually(lambda: gateway.server("t")["state"] == "down")
    (gateway.folder / "late").unlink()
    assert gateway.attach(stream.run_id).finish().text == f"did {line}"


def test_an_sse_server_is_reconnected_after_a_failed_post(launch, remote):
    server = remote("sse")
    gateway = launch(ALLOW_ALL, {"t": server.entry})
    gateway.tools()
    (server.folder / "status").write_text("504")
    assert [gateway.use("t_allowed", {"line": line})["status"] for line in "ab"] == ["unknown", "success"]
    assert server.effects() == ["b"]
