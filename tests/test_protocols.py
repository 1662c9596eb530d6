"""The same scenarios through every protocol's own client."""

import asyncio
import signal

import pytest

from tests.support.clients import CLIENTS, soon
from tests.support.gateway import API_KEY, unique
from tests.support.model import call, say, script
from tests.support.stdio_server import PIXEL

pytestmark = pytest.mark.anyio

STARTERS = [
    "stream",
    "ag-ui",
    "useChat",
    "openai",
    "openai-unstreamed",
    "acp",
    "a2a",
    "mcp",
    "mcp-handshake",
    "mcp-no-elicitation",
]
# Chat Completions has no way to carry a decision. `stream` decides with /api/approve.
DECIDERS = ["stream", "ag-ui", "useChat", "acp", "a2a", "mcp", "mcp-handshake"]


@pytest.fixture(params=CLIENTS)
async def client(request, connect, gateway):
    return await connect(request.param, gateway)


def writing(line):
    return script(call(("t_write", {"line": line})))


def request_for(gateway, line):
    (request,) = [r for r in gateway.get("/api/approvals", limit=1000)["items"] if r["arguments"].get("line") == line]
    return request


def chat_of(gateway, prompt):
    (chat,) = [chat["id"] for chat in gateway.get("/chats")["items"] if chat["title"][:45] == prompt[:45]]
    return chat


async def test_text_then_a_tool_in_a_second_turn(client, gateway, model, line):
    first, second = script(say("Hello there, you.", thinking="Hm.")), script(call(("t_allowed", {"line": line})))
    assert (await client.send(first)).text == "Hello there, you."
    assert (await client.send(second)).text == f"did {line}"
    assert gateway.effects(line) == 1
    roles = [message["role"] for message in gateway.messages(chat_of(gateway, first))]
    assert roles == ["user", "assistant", "user", "assistant", "tool", "assistant"]
    assert len(model.requests_for(first)) == 3


@pytest.mark.parametrize("approved", [True, False])
async def test_approve_and_deny(client, gateway, line, approved):
    assert (await client.send(writing(line))).request
    assert gateway.effects(line) == 0
    assert (await client.decide(approved)).text.endswith(f"did {line}" if approved else "The user denied this call.")
    assert gateway.effects(line) == approved


async def test_an_approval_inside_a_delegate(client, gateway, line):
    assert (await client.send(script(call(("narthex_ask_worker", {"task": writing(line)}))))).request
    assert (await client.decide()).text.endswith(f"did {line}")
    assert gateway.effects(line) == 1


async def test_a_question(client):
    assert (await client.send(script(call(("t_ask", {}))))).request
    assert '{"city": "Porto"}' in (await client.decide(content={"city": "Porto"})).text


async def test_an_image(client, model):
    prompt = script(say("A dot."))
    assert (await client.send(prompt, PIXEL)).text == "A dot."
    (request,) = model.requests_for(prompt)
    assert f"data:image/png;base64,{PIXEL}" in str(request["messages"][-1])


async def test_cancel(client, gateway, model, line):
    client.start(prompt := script(say("Half an answer", hold=line)))
    await soon(lambda: model.requests_for(prompt))
    await asyncio.sleep(0.1)
    (run,) = gateway.get("/runs", chat_id=chat_of(gateway, prompt))["items"]
    await client.cancel()
    await soon(lambda: gateway.status(run["id"]) == "cancelled")
    model.holds[line].set()


async def test_a_provider_failure(client, model):
    seen = await client.send(prompt := script(say("Never.", fail=[401])))
    assert "scripted failure" in seen.error
    assert API_KEY not in seen.error
    assert len(model.requests_for(prompt)) == 1


@pytest.mark.parametrize("decider", DECIDERS)
@pytest.mark.parametrize("starter", STARTERS)
async def test_start_on_one_and_decide_on_another(connect, gateway, line, starter, decider):
    first, second = await connect(starter, gateway), await connect(decider, gateway)
    assert (await first.send(writing(line))).request
    await second.adopt(request := request_for(gateway, line))
    assert (await second.decide()).text == f"did {line}"
    assert (await first.resume()).text.endswith(f"did {line}")
    assert gateway.effects(line) == 1
    assert [message["role"] for message in gateway.messages(request["chat_id"])] == [
        "user",
        "assistant",
        "tool",
        "assistant",
    ]


@pytest.mark.parametrize(
    "kinds",
    [["ag-ui", "useChat"], [kind for kind in CLIENTS if kind not in ("ag-ui", "useChat")]],
    ids=["node", "python"],
)
async def test_a_restart_while_waiting(connect, launch, kinds):
    gateway, waiting = launch(), {}
    for kind in kinds:
        client, line = await connect(kind, gateway), unique()
        assert (await client.send(writing(line))).request
        waiting[kind] = client, line
    gateway.restart()
    for kind, (client, line) in waiting.items():
        if kind == "openai":  # it holds its history, and its stream has broken
            assert (await client.next()).error
        elif kind != "openai-unstreamed":
            client = await connect(kind, gateway)
        await client.adopt(request_for(gateway, line))
        assert (await client.decide()).text.endswith(f"did {line}"), kind
        assert gateway.effects(line) == 1
    assert len(gateway.get("/runs")["items"]) == len(kinds)


async def test_a_stop_tells_each_client_and_logs_no_error(launch, connect, model, line):
    gateway = launch(env={"NARTHEX_DRAIN_SECONDS": "1"})
    clients = [await connect(kind, gateway) for kind in ("mcp-handshake", "acp-http", "a2a-rest", "a2a-0.3-rest")]
    for client in clients:
        client.start(script(say("one two", hold=line)))
    await soon(lambda: len(model.requests_for(line)) == len(clients))
    await asyncio.to_thread(gateway.stop, signal.SIGTERM)
    model.holds[line].set()
    errors = [(await client.seen.get()).error for client in clients]
    assert [error for error in errors if "restarting" not in error and "narthex_result" not in error] == []
    assert "ERROR" not in gateway.log
