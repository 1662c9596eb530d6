"""A remote A2A agent as a step. The shared gateway is the peer, unless a test says otherwise."""

import json
import subprocess
import sys
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from tests.conftest import ROOT
from tests.support.gateway import TOKEN, Gateway, eventually, free_port, listening
from tests.support.model import call, say, script
from tests.support.stdio_server import PIXEL

PORTS = {name: free_port() for name in ("streaming", "polling", "absent", "silent")}


def peer_at(url, **keys):
    return {"a2a": url, "headers": {"Authorization": "Bearer ${PEER_TOKEN}"}, **keys}


@pytest.fixture(scope="module")
def ours(gateway, model, tmp_path_factory):
    agents = {name: {"a2a": f"http://127.0.0.1:{port}"} for name, port in PORTS.items()}
    agents |= {"assistant": {"delegates": ["peer"]}, "peer": peer_at(gateway.url), "stranger": {"a2a": gateway.url}}
    agents["drawing"] = peer_at(f"{gateway.url}/.well-known/agent-card.json", skill="drawing")
    agents["misled"] = peer_at(f"http://127.0.0.1:{PORTS['silent']}".replace("127.0.0.1", "localhost"))
    env = {"PEER_TOKEN": TOKEN, "NARTHEX_UNLOAD_SECONDS": "0.1"}
    served = Gateway(tmp_path_factory.mktemp("ours"), model, {"agents": agents}, {}, env).start()
    yield served
    served.stop()
    print(served.log)


def run_at_peer(gateway, prompt):
    (chat,) = [chat["id"] for chat in gateway.get("/chats")["items"] if chat["title"][:45] == prompt[:45]]
    return gateway.get("/runs", chat_id=chat)["items"][0]


def test_a_chat_with_a_peer(ours, model, chat):
    first, files = (
        script(say("One two three", pace=0.06)),
        [{"name": "a.png", "media_type": "image/png", "data": PIXEL}],
    )
    stream = ours.ask(first, chat, agent="peer", files=files)
    assert (stream.text, stream.last["output"], len(stream.of("text_delta")) > 1) == (
        "One two three",
        "One two three",
        True,
    )
    ours.ask("And then?", chat, agent="peer")
    assert [PIXEL in str(request) for request in model.requests_for(first)] == [True, True]
    assert [message["content"] for message in ours.messages(chat)] == [first, "One two three", "And then?", "ok"]
    assert ours.ask("Draw.", agent="drawing").last["output"][1]["identifier"] == "dot.png"


def test_its_approval_reaches_our_user_across_a_restart(ours, gateway, line):
    task = script(
        call(("t_write", exact := {"line": "theirs", "id": 2**60 + 1, "deep": json.loads("[" * 40 + "]" * 40)}))
    )
    request = ours.send(script(call(("narthex_ask_peer", {"task": task})))).until("approval_required")
    assert (request["kind"], request["tool"], request["arguments"]) == ("tool", "t_write", exact)
    ours.restart().decide(request, arguments={"line": line}).raise_for_status()
    assert ours.attach(request["run_id"]).finish().last["output"].endswith(f"did {line}")
    assert (gateway.effects(line), run_at_peer(gateway, task)["status"]) == (1, "completed")


def test_a_crash_while_it_works_sends_nothing_twice(ours, gateway, model, line):
    stream = ours.send(
        prompt := script(call(("t_allowed", {"line": line})), say("Half of it", hold=line)), agent="peer"
    )
    stream.until("text_delta")
    ours.restart()
    model.holds[line].set()
    assert ours.attach(stream.run_id).finish().last["output"] == "Half of it"
    assert (gateway.effects(line), len(model.requests_for(prompt))) == (1, 2)


@pytest.mark.parametrize("moment", ["text_delta", "run_waiting"])
def test_a_cancel_reaches_it(ours, gateway, model, line, moment):
    prompt = script(say("Half of it", hold=line) if moment == "text_delta" else call(("t_write", {"line": line})))
    stream = ours.send(prompt, agent="peer")
    stream.until(moment)
    threading.Event().wait(0.3)  # long enough for a waiting run to be unloaded
    ours.cancel(stream.run_id)
    eventually(lambda: run_at_peer(gateway, prompt)["status"] == "cancelled")
    model.holds[line].set()


@pytest.mark.parametrize("kind", ["streaming", "polling"])
def test_a_peer_on_the_sdks_server_asks_in_words(ours, kind):
    command = [
        sys.executable,
        ROOT / "tests/support/a2a_server.py",
        str(PORTS[kind]),
        *["polling"] * (kind == "polling"),
    ]
    with subprocess.Popen(command) as server:
        try:
            eventually(lambda: listening(PORTS[kind]))
            assert ours.ask("hello", agent=kind).last["output"] == "Only a message."
            assert ours.ask("price", agent=kind).last["output"] == {"price": 12}
            stream = ours.send("Book a room.", agent=kind)
            request = stream.until("approval_required")
            assert request["message"] == f"{kind} asks: Which city?"
            ours.decide(request, content={"answer": "Porto"})
            assert stream.finish().last["output"] == stream.text == "Booked for Porto"
            assert len(stream.of("approval_required")) == 1
        finally:
            server.kill()


def test_failures_name_their_cause(ours):
    for agent, prompt, cause in [
        ("absent", "hi", "can't be used"),
        ("stranger", "hi", "401"),
        ("peer", script(say("", fail=[401])), "scripted failure"),
    ]:
        error = ours.ask(prompt, agent=agent).last["error"]
        assert (error["code"], cause in error["detail"]) == ("peer_error", True), error


def test_an_unacknowledged_message_has_an_unknown_outcome(ours, chat):
    posts, way = (
        [],
        f'{{"url": "http://127.0.0.1:{PORTS["silent"]}", "protocolBinding": "JSONRPC", "protocolVersion": "1.0"}}',
    )

    class Silent(BaseHTTPRequestHandler):
        def do_GET(self):
            self.send_response(200)
            self.end_headers()
            self.wfile.write(f'{{"name": "silent", "supportedInterfaces": [{way}]}}'.encode())

        def do_POST(self):
            posts.append(self.rfile.read(int(self.headers["content-length"])))

    with ThreadingHTTPServer(("127.0.0.1", PORTS["silent"]), Silent) as server:
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        assert "only other hosts" in ours.ask("Pay.", agent="misled").last["error"]["detail"]
        assert "Outcome unknown" in ours.ask("Pay.", chat, agent="silent").last["error"]["detail"]
        again = ours.send("Pay.", chat, agent="silent")
        ours.decide(again.until("approval_required"), "deny")
        assert (again.finish().last["status"], len(posts)) == ("failed", 1)
        server.shutdown()
