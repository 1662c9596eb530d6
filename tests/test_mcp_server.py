import asyncio

import mcp_types
import pytest
from mcp.shared.exceptions import MCPError

from app.core.encoding import digest
from tests.conftest import AGENTS
from tests.support.clients import Mcp
from tests.support.gateway import Gateway
from tests.support.model import call, script
from tests.test_mcp_conformance import FULL_SERVER

pytestmark = [pytest.mark.anyio, pytest.mark.filterwarnings("ignore::mcp.shared.exceptions.MCPDeprecationWarning")]

WATCHED = "test://watched-resource"


@pytest.fixture(params=["mcp", "mcp-handshake"])
async def client(request, connect, gateway):
    return await connect(request.param, gateway)


@pytest.fixture(scope="module", params=["2026-07-28", "handshake"])
def full(request, model, tmp_path_factory):
    """A gateway whose server has prompts and resources, on either kind of revision."""
    rules = [
        {"tools": ["test_prompt_with_image", "test_test://static-binary"], "rule": "deny"},
        {"tools": "test_simple_prompt", "rule": "ask"},
        {"tools": ["test_t*", "test_sampling"], "rule": "read_only"},
    ]
    server = FULL_SERVER | {
        "args": FULL_SERVER["args"] + ["handshake"] * (request.param == "handshake"),
        "sampling": True,
    }
    served = Gateway(tmp_path_factory.mktemp("full"), model, {"approvals": rules}, {"test": server}).start()
    yield served
    served.stop()
    print(served.log)


async def test_agents_and_pooled_tools_are_listed(client):
    tools = {tool.name: tool for tool in (await client.sdk.list_tools()).tools}
    assert {*AGENTS, "narthex_result", "t_write"} <= tools.keys()
    assert ("t_forbidden" in tools, tools["t_read"].annotations.read_only_hint) == (False, True)


async def test_an_agent_reports_progress_and_gives_its_output(client):
    reports = []

    async def note(progress, total, message):
        reports.append((progress, message))

    await client.call("assistant", {"query": script(call(("t_read", {"seconds": 0.1})))}, progress_callback=note)
    assert reports == [(1, "Started"), (2, "Calling t_read")]
    await client.call("typed", {"query": script(call(("final_result", {"n": 3})))})
    assert client.result.structured_content["output"] == {"n": 3}
    await client.call("drawing", {"query": "Draw."})
    assert [block.type for block in client.result.content] == ["text", "image"]


async def test_a_pooled_call_obeys_the_rules(client, gateway, line):
    chats = gateway.get("/chats", limit=1)
    await client.call("t_image", {})
    assert [block.type for block in client.result.content] == ["text", "image"]
    assert gateway.get("/chats", limit=1) == chats  # a read leaves nothing behind
    assert "forbid" in (await client.call("t_forbidden", {"line": line})).error
    for approved in (False, True):
        client.begin(client.call("t_write", {"line": line}))
        assert line in (await client.next()).request.message
        seen = await client.decide(approved)
        assert (seen.text, gateway.effects(line)) == ((f"did {line}", 1) if approved else ("", 0))
    assert gateway.messages(gateway.get("/chats")["items"][0]["id"])[2]["content"] == f"did {line}"


async def test_a_client_that_cannot_elicit_cannot_approve(connect, gateway, line):
    client = await connect("mcp-no-elicitation", gateway)
    id = (await client.call("t_write", {"line": line})).request
    assert client.result.is_error
    assert (await client.call("narthex_result", {"run_id": client.run_id, "seconds": 0})).request == id
    run_id = client.run_id
    assert "approved" in (await client.call("narthex_result", {"run_id": run_id, "approved": True})).error
    forged = {
        "request_state": f"{digest('t_write', None, {'line': line})},{id}",
        "input_responses": {id: mcp_types.ElicitResult(action="accept")},
    }
    assert (await client.sdk.session.call_tool("t_write", {"line": line}, **forged)).is_error
    assert gateway.effects(line) == 0
    client.begin(client.call("narthex_result", {"run_id": run_id}))
    await asyncio.sleep(0.2)
    gateway.decide({"request_id": id})
    assert ((await client.next()).text, gateway.effects(line)) == (f"did {line}", 1)


async def test_dismissing_one_approval_leaves_the_other_to_be_decided(gateway, line):
    async def elicit(context, params):
        await asyncio.sleep(0.2 * (line in params.message))
        return mcp_types.ElicitResult(action="accept" if line in params.message else "cancel")

    for times, mode in enumerate(["auto", "legacy"], 1):
        async with Mcp(gateway, mode=mode, callbacks={"elicitation_callback": elicit}) as client:
            seen = await client.send(script(call(("t_write", {"line": "dismissed"}), ("t_write", {"line": line}))))
            assert ([r["request_id"] for r in gateway.requests(client.run_id)], gateway.effects(line)) == (
                [seen.request],
                times,
            )


async def test_repeating_a_call_whose_outcome_is_unknown_asks(launch, connect, line):
    gateway = launch()
    client = await connect("mcp-no-elicitation", gateway)
    assert "Outcome unknown" in (await client.call("t_crash", {"line": line})).error
    assert (await client.call("t_crash", {"line": line})).request
    assert gateway.effects(line) == 1


async def test_a_session_that_ends_cancels_nothing(gateway, line):
    async with Mcp(gateway, mode="legacy") as client:
        await client.send(script(call(("t_write", {"line": line}))))
        session = client.tasks.pop(0)
        session.cancel()
        await asyncio.wait([session])
    await asyncio.sleep(0.2)
    assert [run["status"] for run in gateway.get("/runs", chat_id=client.chat)["items"]] == ["waiting"]


@pytest.mark.parametrize("kind", ["mcp", "mcp-handshake"])
async def test_prompts_and_resources_obey_the_rules(full, connect, kind):
    client = await connect(kind, full)
    sdk = client.sdk
    assert "test_prompt_with_image" not in [prompt.name for prompt in (await sdk.list_prompts()).prompts]
    assert [resource.uri for resource in (await sdk.list_resources()).resources] == ["test://static-text", WATCHED]
    assert (await sdk.read_resource("test://template/7/data")).contents[0].text == '{"id": "7"}'
    spellings = ["static-binary", "STATIC-binary/?a", "static-%62inary#b", "x/../static-binary", "static-binary "]
    for refused in (sdk.get_prompt("test_prompt_with_image"), *(sdk.read_resource(f"test://{s}") for s in spellings)):
        with pytest.raises(MCPError, match=r"forbid|No pooled server"):
            await refused
    getting = asyncio.create_task(sdk.get_prompt("test_simple_prompt"))
    await client.next()
    await client._decide(True, None)
    assert (await getting).messages[0].content.text == "A prompt."
    reference = mcp_types.PromptReference(name="test_prompt_with_arguments")
    assert (await sdk.complete(reference, {"name": "arg1", "value": "Par"})).completion.values == ["Paris"]


async def test_changes_and_logs_are_passed_on(full, connect):
    old, new = await connect("mcp-handshake", full), await connect("mcp", full)
    await old.sdk.subscribe_resource(WATCHED)
    async with new.sdk.listen(tools_list_changed=True, resource_subscriptions=[WATCHED]) as events:
        await asyncio.sleep(0.3)
        for tool, kind in [("touch", "ResourceUpdated"), ("trigger_tool_change", "ToolsListChanged")]:
            await old.call(f"test_{tool}", {})
            assert type(await asyncio.wait_for(anext(events), 10)).__name__ == kind
    await old.call("test_tool_with_logging", {})
    methods = [notice.method.removeprefix("notifications/") for notice in old.notices]
    assert [methods.count(method) for method in ("resources/updated", "message")] == [1, 3]
    assert "tools/list_changed" in methods


async def test_sampling_goes_to_a_client_that_can(full):
    async def sample(context, params):
        return mcp_types.CreateMessageResult(role="assistant", content=mcp_types.TextContent(text="Mine"), model="m")

    async with (
        Mcp(full, mode="auto", callbacks={"sampling_callback": sample}) as able,
        Mcp(full, mode="auto") as unable,
    ):
        assert "'Mine'" in (await able.call("test_sampling", {})).text
        assert "'ok'" in (await unable.call("test_sampling", {})).text


async def test_bad_input(client):
    for arguments, cause in [
        ({}, "query"),
        ({"query": " "}, "say something"),
        ({"query": "hi", "chat_id": ""}, "chat_id"),
    ]:
        assert cause in (await client.call("assistant", arguments)).error
    assert "No run" in (await client.call("narthex_result", {"run_id": "unknown"})).error
    for attempt in (client.call("asistant", {}), client.sdk.get_prompt("none"), client.sdk.list_tools(cursor="x")):
        with pytest.raises(MCPError) as raised:
            await attempt
        assert raised.value.code == -32602
