import asyncio
import json
import subprocess

import acp
import pytest
import websockets
from acp import schema

from tests.support.clients import HEADERS, Acp, soon
from tests.support.gateway import NARTHEX, TOKEN, clean_environment, free_port
from tests.support.model import call, say, script
from tests.support.stdio_server import PIXEL

pytestmark = pytest.mark.anyio


@pytest.fixture
async def editor(connect, gateway):
    return await connect("acp", gateway)


async def test_updates_and_their_replay(editor, connect, gateway):
    prompt = script(call(("narthex_ask_worker", {"task": "Work."}), ("t_fail", {}), thinking="Hm."), say("Done."))
    assert (await editor.send(prompt, PIXEL)).text == "Done."
    assert [update.content.text for update in editor.of("agent_thought_chunk")] == ["Hm."]
    assert [[(e.content, e.status) for e in plan.entries] for plan in editor.of("plan")] == [
        [("worker", "in_progress")],
        [("worker", "completed")],
    ]
    later = await connect("acp-http", gateway)
    listed = (await later.agent.list_sessions(cwd="/project")).sessions
    assert (listed[0].session_id, listed[0].cwd) == (editor.chat, "/project")
    await later.agent.load_session(cwd="/project", session_id=editor.chat, mcp_servers=[])
    await soon(lambda: later.text == "Done.")
    assert [update.content.type for update in later.of("user_message_chunk")] == ["text", "image"]
    for each in (editor, later):
        ended = {update.tool_call_id: update.status for update in each.of("tool_call_update")}
        assert [(made.title, ended[made.tool_call_id]) for made in each.of("tool_call") if made.kind != "think"] == [
            ("narthex_ask_worker", "completed"),
            ("t_fail", "failed"),
        ]
    await later.agent.delete_session(editor.chat)
    assert gateway.http.get(f"/chats/{editor.chat}").status_code == 404


async def test_a_mode_is_an_agent_and_is_kept(editor, connect, gateway, model, line):
    assert "worker" in [mode.id for mode in editor.session.modes.available_modes]
    await editor.agent.set_session_mode(editor.chat, "worker")
    await editor.send(line)
    assert "Work hard." in str(model.requests_for(line))
    loaded = await (await connect("acp", gateway)).agent.load_session(cwd="/", session_id=editor.chat, mcp_servers=[])
    assert loaded.modes.current_mode_id == "worker"


async def test_embedded_resources_reach_the_model(editor, model, line):
    code = {"uri": "file:///project/a.py", "text": f"print('{line}')"}
    picture = {"uri": "file:///project/a.png", "mimeType": "image/png", "blob": PIXEL}
    blocks = [schema.EmbeddedResourceContentBlock(type="resource", resource=resource) for resource in (code, picture)]
    await editor.prompt([*blocks, schema.ResourceContentBlock(type="resource_link", name="b.py", uri="file:///b.py")])
    assert all(
        part in str(model.requests_for(line)) for part in ("file:///project/a.py", PIXEL, "[b.py](file:///b.py)")
    )


async def test_always_allow(editor, gateway, line):
    asked = (await editor.send(script(call(("t_write", {"line": line}))))).request
    assert asked.raw_input == {"line": line}
    editor.answer.set_result("allow_always")
    await editor.next()
    assert (await editor.send(script(call(("t_write", {"line": line}))))).text == f"did {line}"
    assert gateway.effects(line) == 2
    assert [grant["chat_id"] for grant in gateway.get("/api/grants")["items"]].count(editor.chat) == 1


async def test_an_editor_with_no_forms_gets_a_link(gateway):
    async with Acp(gateway, transport="ws", forms=False) as editor:
        editor.start(script(call(("t_ask", {}))))
        await soon(lambda: "/decide?request=" in editor.text)
        gateway.decide({"request_id": editor.text.split("=")[-1].strip()}, content={"city": "Porto"})
        assert "Porto" in (await editor.next()).text


async def test_a_cancel_right_behind_its_prompt(editor, model, line):
    editor.start(script(say("Half of it", hold=line)))
    await asyncio.sleep(0)
    await editor.cancel()
    model.holds[line].set()


async def test_a_load_during_a_prompt_doubles_nothing(editor, line):
    await editor.send(script(call(("t_write", {"line": line}))))
    await editor.agent.load_session(cwd="/", session_id=editor.chat, mcp_servers=[])
    await asyncio.sleep(0.1)
    assert (await editor.decide()).text == f"did {line}"


async def test_messages_that_the_sdk_cannot_read(gateway):
    for body in ("[" * 100_000, '{"jsonrpc": "2.0", "id": 1, "method": []}'):
        opening = {"jsonrpc": "2.0", "id": "\ud83d", "method": "initialize", "params": {"protocolVersion": 1}}
        headers = {"content-type": "application/json"}
        headers["acp-connection-id"] = gateway.http.post("/acp", content=json.dumps(opening), headers=headers).headers[
            "acp-connection-id"
        ]
        assert gateway.http.post("/acp", content=body, headers=headers).json()["error"]["code"] in (-32600, -32700)
    async with websockets.connect(f"ws{gateway.url[4:]}/acp", additional_headers=HEADERS) as socket:
        for message, key in [([opening], "error"), (opening, "result")]:
            await socket.send(json.dumps(message))
            assert key in json.loads(await asyncio.wait_for(socket.recv(), 10))


async def test_a_sessions_servers_are_not_started(editor, tmp_path):
    server = schema.McpServerStdio(name="x", command="touch", args=[str(tmp_path / "ran")], env=[])
    editor.chat = (await editor.agent.new_session(cwd=str(tmp_path), mcp_servers=[server])).session_id
    assert (await editor.send("hi")).text == "ok"
    assert not (tmp_path / "ran").exists()


async def test_bad_input(editor, gateway):
    for attempt, code in [
        (editor.agent.load_session(cwd="/", session_id="unknown", mcp_servers=[]), -32002),
        (editor.agent.prompt("unknown", [schema.TextContentBlock(type="text", text="hi")]), -32002),
        (editor.agent.set_session_mode(editor.chat, "wroker"), -32002),
        (editor.agent.list_sessions(cursor="x"), -32602),
        (editor.prompt([]), -32602),
        (editor.prompt([schema.ImageContentBlock(type="image", data="!", mime_type="image/png")]), -32602),
    ]:
        with pytest.raises(acp.RequestError) as raised:
            await attempt
        assert raised.value.code == code
    for headers in ({}, HEADERS | {"origin": "https://page.example"}):
        with pytest.raises(websockets.InvalidStatus):
            await websockets.connect(f"ws{gateway.url[4:]}/acp", additional_headers=headers)


@pytest.mark.parametrize(
    ("fault", "hint"), [("port", "narthex serve"), ("token", "NARTHEX_TOKEN"), ("none", "No token")]
)
def test_the_command_tells_the_editor_what_is_wrong(gateway, tmp_path, fault, hint):
    (tmp_path / ".env").write_text(f"NARTHEX_URL={gateway.url}")  # not heeded
    url = f"http://127.0.0.1:{free_port()}" if fault == "port" else gateway.url
    env = clean_environment() | {
        "NARTHEX_URL": url,
        "NARTHEX_TOKEN": {"port": TOKEN, "token": "wrong", "none": ""}[fault],
    }
    done = subprocess.run([NARTHEX, "acp"], input='{"id": 7}\n', env=env, cwd=tmp_path, capture_output=True, text=True)
    assert (done.returncode, hint in json.loads(done.stdout)["error"]["message"], hint in done.stderr) == (
        1,
        True,
        True,
    )
