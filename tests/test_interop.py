"""Other people's clients, servers and models."""

import json
import signal
import subprocess

import httpx2
import pytest

from tests.conftest import NODE, drive, outside, program
from tests.support.gateway import eventually, free_port, listening
from tests.support.model import call, chunk, say, script
from tests.support.site import Site


@pytest.mark.parametrize("way", ["node", "page"])
def test_the_official_ag_ui_client(node, launch, chat, line, way):
    port = free_port()
    gateway = launch(env={"NARTHEX_CORS_ORIGINS": f"http://127.0.0.1:{port}"})
    prompts = {
        "tool": script(
            call(("t_read", {}), ("narthex_update_state", {"changes": {}}), text="Looking.", thinking="Hmm"),
            say("Seen"),
        ),
        "approval": script(call(("t_write", {"line": line}), ("t_read", {}))),
        "frontend": script(call(("paint", {}))),
        "state": script(call(("narthex_update_state", {"changes": {"count": 1}})), say("Counted")),
        "cut": script(say("one two", fail=["cut"])),
    }
    seen = drive(node, way, gateway, thread=chat, prompts=prompts, port=port)
    assert list(seen["answers"].values()) == [
        "Seen",
        f"did {line} | did read",
        "painted",
        "Counted",
        "one two",
        "one two",
    ]
    assert (seen["state"], gateway.effects(line), seen.get("refused", True)) == ({"count": 1}, 1, True)
    held = [(m["id"], m.get("content") or "") for m in seen["messages"] if m["role"] != "reasoning"]
    assert sorted(held) == sorted((m["id"], m["content"]) for m in gateway.messages(chat))


def test_swagger_ui_works_from_our_own_assets(node, gateway):
    seen = drive(node, "docs", gateway)
    assert seen == {"status": 200, "origins": [gateway.url], "address": f"{gateway.url}/docs", "button": "Authorize"}


def test_the_reference_mcp_servers(node, launch, tmp_path):
    servers = {
        name: {"command": str(NODE / f"node_modules/.bin/mcp-server-{name}"), "args": arguments, "sampling": True}
        for name, arguments in {"everything": ["stdio"], "filesystem": [str(tmp_path)]}.items()
    }
    gateway = launch({"approvals": [{"tools": "everything_*", "rule": "allow"}]}, servers)
    eventually(lambda: "everything_trigger-elicitation-request" in gateway.tools())
    assert [gateway.server(name)["left_out"] for name in servers] == [{}, {}]
    assert "5" in gateway.use("everything_get-sum", {"a": 2, "b": 3})["content"]
    assert '"ok"' in gateway.use("everything_trigger-sampling-request", {"prompt": "Hi"})["content"]
    for tool in ("get-tiny-image", "get-resource-links", "get-resource-reference"):
        assert gateway.use(f"everything_{tool}")["status"] == "success"
    asking = gateway.send(script(call(("everything_trigger-elicitation-request", {}))))
    assert gateway.decide(asking.until("approval_required"), content={"name": "Narthex"}).status_code == 200
    assert "Narthex" in asking.until("tool_result")["content"]

    file = {"path": str(tmp_path / "note.txt")}
    writing = gateway.send(script(call(("filesystem_write_file", file | {"content": "hello"}))))
    request = writing.until("approval_required")
    assert not (tmp_path / "note.txt").exists()
    gateway.decide(request)
    writing.finish()
    assert gateway.use("filesystem_read_text_file", file)["content"] == "hello"


def test_a_real_model_behind_llama_cpp(launch, model, chat):
    weights, template, port = outside("TEST_GGUF"), outside("TEST_CHAT_TEMPLATE"), free_port()
    options = f"--host 127.0.0.1 --port {port} --offline --no-webui --jinja --threads 1 --ctx-size 2048 --parallel 1"
    command = [program("llama-server"), "-m", weights, "--chat-template-file", template, *options.split()]
    settings = {"model_settings": {"temperature": 0, "max_tokens": 60}, "tools": ["example_add"]}
    with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as llama:
        try:
            gateway = launch(
                {"agents": {"assistant": settings, "teacher": {"model": "ollama:scripted"}}},
                {"example": {"command": "narthex", "args": ["example-server"]}},
                {"OPENAI_BASE_URL": f"http://127.0.0.1:{port}/v1", "OLLAMA_BASE_URL": f"{model.url}/teacher"},
            )
            eventually(
                lambda: listening(port) and httpx2.get(f"http://127.0.0.1:{port}/health", trust_env=False).is_success
            )
            eventually(lambda: "example_add" in gateway.tools())
            # A model this small calls a tool only after it has seen that done twice.
            for a, b in ((1, 2), (10, 4)):
                made = {
                    "index": 0,
                    "id": f"c{a}",
                    "function": {"name": "example_add", "arguments": json.dumps({"a": a, "b": b})},
                }
                replies = [{"tool_calls": [made]}, {"content": f"The sum is {a + b}."}]
                model.canned["/teacher/chat/completions"] = [
                    [f"data: {json.dumps(chunk(r, 'stop'))}\n\n"] for r in replies
                ]
                gateway.ask(f"Add {a} and {b}.", chat, agent="teacher")
            stream = gateway.ask("Add 20 and 22.", chat)
            assert (stream.of("tool_result")[0]["content"], stream.last["usage"]["model_calls"]) == ("42", 2)
            assert "42" in stream.last["output"] == stream.text and stream.last["usage"]["input_tokens"] > 100

            assert gateway.ask("word " * 3000, chat).last["error"]["code"] == "model_error"
            assert gateway.ask("Say hello.", chat).last["error"] is None
        finally:
            llama.kill()


def test_the_browser_specialist_works_a_real_browser(launch, node):
    options = ["--headless", "--isolated", "--no-sandbox", "--executable-path", program("chromium")]
    server = {"command": node, "args": [str(NODE / "node_modules/@playwright/mcp/cli.js"), *options]}
    config = {"approvals": [{"tools": "pw_*", "rule": "allow"}]}
    gateway = launch(config, {"pw": server | {"capabilities": ["browser"]}})
    eventually(gateway.tools)
    with Site() as site:
        site.answers["/"] = [(200, {"content-type": "text/html"}, "<script>document.title = 6 * 7</script>")]
        task = script(call(("pw_browser_navigate", {"url": site.url})))
        said = gateway.ask(script(call(("narthex_hand_over", {"specialist": "browser", "task": task})))).text
        site.shutdown()
    gateway.stop(signal.SIGTERM)
    assert "Title: 42" in said
