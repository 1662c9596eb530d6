"""How flows and plans look on each protocol."""

import pytest

from tests.support.clients import CLIENTS
from tests.support.gateway import unique
from tests.support.mind import form
from tests.support.model import call, say, script

pytestmark = pytest.mark.anyio

CONFIG = {
    "agents": {"worker": {"instructions": "Work hard."}},
    "flows": {
        "release": {"chain": [{"parallel": ["worker", "worker"]}, {"join": " & "}, {"gate": "Ship <it>?"}, "worker"]},
    },
    "orchestrator": {"routes": [{"match": "^release", "to": "release"}]},
}


@pytest.fixture(scope="module")
def gateway(launch_once):
    return launch_once(CONFIG)


@pytest.fixture
def planning(mind, line):
    writes = [call(("t_write", {"line": line})), "Written."]
    mind(
        {
            "plan.task": lambda asked: writes if asked["task"] == "Write" else "Read.",
            "plan.verify": form(feedback="", score=1),
        }
    )
    tasks = [
        {"id": "a", "task": "Read", "specialist": "writer"},
        {"id": "b", "task": "Write", "specialist": "generalist", "after": ["a"]},
    ]
    return script(call(("narthex_plan", {"goal": "Both.", "tasks": tasks})), say("Done."))


@pytest.mark.parametrize("kind", CLIENTS)
async def test_a_flow_with_a_gate_on_every_protocol(connect, gateway, mind, kind):
    mind({"Work hard.": lambda asked: f"[{asked.text[:21]}]"})
    client = await connect(kind, gateway)
    assert (await client.send("release")).request
    assert (await client.decide()).text.endswith("[[release] & [release]]")
    assert [message["content"] for message in gateway.messages(gateway.get("/chats")["items"][0]["id"])] == [
        "release",
        "[[release] & [release]]",
    ]


async def test_ag_uis_own_client_follows_a_plan_across_a_pause(connect, gateway, planning, line):
    client = await connect("ag-ui", gateway)

    def statuses():
        (plan,) = [message for message in client.messages if message["role"] == "activity"]
        return [(task["title"], task["status"]) for task in plan["content"]["tasks"]]

    assert (await client.send(planning)).request
    assert statuses() == [("Read", "completed"), ("Write", "running")]
    assert (await client.decide()).error is None
    assert (statuses(), gateway.effects(line)) == ([("Read", "completed"), ("Write", "completed")], 1)
    said = [
        (m["content"], "subagentRunId" in m) for m in client.messages if m["role"] == "assistant" and m.get("content")
    ]
    assert said == [("Read.", True), ("Written.", True), ("Done.", False)]
    assert (await client.send("Thanks.")).text == "ok"
    assert [m["role"] for m in gateway.messages(client.chat)] == [
        "user",
        "assistant",
        "tool",
        "assistant",
        "user",
        "assistant",
    ]


def test_ag_ui_names_steps_and_the_subagent_that_asks(gateway, planning, chat):
    body = {"threadId": chat, "runId": "r", "messages": [{"id": unique(), "role": "user", "content": planning}]}
    stream = gateway.open("POST", "/ag-ui", body).finish()
    agents = stream.of("SUBAGENT_STARTED")
    assert [agent["name"] for agent in agents] == ["writer", "generalist"]
    assert agents[0]["parentToolCallId"] == stream.of("TOOL_CALL_START")[0]["toolCallId"]
    assert stream.last["outcome"]["interrupts"][0]["subagentRunId"] == agents[1]["subagentRunId"]
    assert {e["stepName"] for e in stream.of("STEP_STARTED")} == {e["stepName"] for e in stream.of("STEP_FINISHED")}


async def test_an_editor_sees_the_plan_and_each_specialist(connect, gateway, planning):
    client = await connect("acp", gateway)

    def entries():
        return {entry.content: entry.status for entry in client.of("plan")[-1].entries}

    await client.send(planning)
    assert entries().items() >= {"Read": "completed", "Write": "in_progress"}.items()
    assert (await client.decide()).text == "Done."
    assert set(entries().values()) == {"completed"}
    assert [made.title for made in client.of("tool_call") if made.kind == "think"] == ["writer", "generalist", "critic"]


async def test_flows_are_listed_where_agents_are(connect, gateway):
    tools = await (await connect("mcp", gateway)).sdk.list_tools()
    assert "release" in [tool.name for tool in tools.tools]
    assert "release" in [model["id"] for model in gateway.get("/v1/models")["data"]]
    assert "release" in [skill["id"] for skill in gateway.get("/.well-known/agent-card.json")["skills"]]
    assert [gateway.agents().get(name, {}).get("kind") for name in ("release", "debate", "etl")] == [
        "flow",
        "flow",
        None,
    ]


def test_a_flow_and_its_run_are_drawn(gateway):
    drawn = gateway.http.get("/api/agents/release/mermaid").text
    assert drawn.splitlines() == [
        "flowchart TD",
        '  subgraph n0["release (chain)"]',
        '  subgraph n1["parallel"]',
        '  n2["worker"]',
        '  n3["worker-2: worker"]',
        "  end",
        '  n4["join"]',
        '  n5{{"Ship #60;it#62;?"}}',
        '  n6["worker"]',
        "  n1 --> n4",
        "  n4 --> n5",
        "  n5 --> n6",
        "  end",
    ]
    stream = gateway.send("release")
    stream.until("run_waiting")
    drawn = gateway.http.get(f"/runs/{stream.run_id}/mermaid").text
    assert 'n5["gate"]\n  class n5 waiting\n  n4 --> n5' in drawn
    assert gateway.http.get("/api/agents/nobody/mermaid").status_code == 404
