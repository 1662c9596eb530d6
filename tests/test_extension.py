"""Plugins, other libraries' steps, and the gateway inside another program."""

import subprocess

import httpx2
import pytest
from fastapi import FastAPI
from pydantic_ai import Agent
from pydantic_ai.models.test import TestModel

from app.core.events import ApprovalRequired
from app.sdk import Narthex, NarthexError, Settings, chain, each, gate, reflection
from tests.support.flows import Order, length, total, words
from tests.support.gateway import NARTHEX, TOKEN

GOOD = '''
from pathlib import Path
from app.sdk import Part, Plugin, operator, read_only

@operator
async def twice(run, input, step: Part):
    return await run.call("second", step, await run.call("first", step, input))

@read_only
def area(width: int, height: int) -> int:
    """Of a rectangle."""
    return width * height

def wipe() -> str:
    return "Wiped."

files, steps = [Path(__file__).with_name("good.yaml")], {"cheer": lambda text: text + "!"}
plugin = Plugin(files=files, operators=[twice], tools=[area, wipe], steps=steps)
'''
PLUGINS = {
    "good": GOOD,
    "crashing": "raise SystemExit('no licence')",
    "clashing": "from app.sdk import Plugin\nplugin = Plugin(steps={'fine': str.upper, 'debate': str.upper})",
    "faulty": "from app.sdk import *\nplugin = Plugin(steps={'misfit': chain(['writer', each('critic')])})",
    "unwanted": "open('imported', 'w')",
}
FOREIGN = """
from langchain_core.runnables import RunnableLambda
from langgraph.graph import MessagesState, StateGraph
from pydantic_graph import GraphBuilder

runnable = RunnableLambda(str.title)

chatting = StateGraph(MessagesState)
chatting.add_node("reply", lambda state: {"messages": [("ai", "Re: " + state["messages"][-1].text)]})
langgraph = chatting.set_entry_point("reply").compile()

builder = GraphBuilder(input_type=str, output_type=int)

@builder.step
async def count(context):
    return len(context.inputs)

builder.add(builder.edge_from(builder.start_node).to(count), builder.edge_from(count).to(builder.end_node))
counting = builder.build()
"""
OWN_APP = {
    "app/__init__.py": "NAME = 'mine'",
    "app/core.py": "from app import NAME\nfrom . import db\nSAID = NAME + db.SAID",
    "app/db/__init__.py": "SAID = ' all'",
    "app/steps.py": "import app.core\nfrom app.sdk import read_only\nfrom .db import SAID\n"
    "whose = read_only(lambda text: app.core.SAID + SAID)",
    "beside.py": "def whose(text):\n    from app.core import SAID\n    return SAID",
}


@pytest.fixture(scope="module")
def gateway(launch_once):
    files = {f"site/plug_{name}.py": code for name, code in PLUGINS.items()} | OWN_APP | {"foreign.py": FOREIGN}
    files["site/good.yaml"] = (
        "flows: {hooray: {twice: cheer}}\nspecialists: {surveyor: {description: Measures., needs: [good]}}"
    )
    files["site/plug-1.0.dist-info/METADATA"] = "Metadata-Version: 2.1\nName: plug\nVersion: 1.0\n"
    entries = "".join(f"{name} = plug_{name}:plugin\n" for name in PLUGINS)
    files["site/plug-1.0.dist-info/entry_points.txt"] = f"[narthex.plugins]\n{entries}"
    flows = {
        "more": {"twice": "hooray"},
        "foreign": {"chain": ["foreign.py:runnable", "foreign.py:langgraph", {"add": {"size": "foreign.py:counting"}}]},
        "mine": {"parallel": ["app/steps.py:whose", "beside.py:whose"]},
    }
    return launch_once({"flows": flows, "plugins": {"deny": "unw*"}}, {}, {"PYTHONPATH": "site"}, files=files)


def test_a_plugin_adds_operators_flows_specialists_and_tools(gateway):
    assert [gateway.output(flow, "Hi") for flow in ("hooray", "more")] == ["Hi!!", "Hi!!!!"]
    assert gateway.agents()["surveyor"]["tools"] == ["good_area", "good_wipe"]
    assert gateway.use("good_area", {"width": 2, "height": 3})["content"] == "6"
    assert gateway.approve("good_wipe", {})["content"] == "Wiped."


def test_a_failing_plugin_is_left_out_whole_and_a_denied_one_is_never_imported(gateway):
    done = subprocess.run([NARTHEX, "plugins"], cwd=gateway.folder, env=gateway.env, capture_output=True, text=True)
    assert [line[:72] for line in done.stdout.splitlines()] == [
        "failed clashing (plug 1.0): ValueError: the name 'debate' is taken",
        "failed crashing (plug 1.0): SystemExit: no licence",
        "failed faulty (plug 1.0): ConfigError: The flow 'misfit' can't be used: ",
        "loaded good (plug 1.0): flows: hooray, cheer; specialists: surveyor; ope",
        "denied unwanted (plug 1.0): by `plugins` in narthex.yaml",
    ]
    assert (done.returncode, "fine" in gateway.agents(), (gateway.folder / "imported").exists()) == (1, False, False)


def test_graphs_and_runnables_of_other_libraries_are_steps(gateway):
    assert gateway.output("foreign", "dear sir") == {"input": "Re: Dear Sir", "size": 12}


def test_a_users_own_app_package_does_not_clash(gateway):
    assert gateway.output("mine", "Whose?") == ["mine all all", "mine all"]


@pytest.fixture
def settings(tmp_path):
    return Settings(config_dir=tmp_path, data_dir=tmp_path / "data", token=TOKEN, offline=True)


@pytest.mark.anyio
async def test_steps_run_with_no_http_and_go_on_in_the_next_process(settings):
    poet = Agent(TestModel(custom_output_text="Roses are red"), name="poet")
    steps = {"poem": chain([poet, gate("Print it?"), words, each(length)]), "total": total}
    async with Narthex(settings, steps=steps) as narthex:
        assert await narthex.run("total", Order(item="tea", count=2)) == 6
        with pytest.raises(NarthexError, match="count"):
            await narthex.run("total", {"item": "tea"})
        run_id = await narthex.start("poem", "Flowers")
        async for logged in narthex.events(run_id):
            if isinstance(logged.event, ApprovalRequired):
                break
    async with Narthex(settings, steps=steps) as narthex:
        await narthex.decide(logged.event.request_id, True)
        assert (logged.step, await narthex.result(run_id)) == ("poem/gate", [5, 3, 3])


@pytest.mark.anyio
async def test_the_gateway_is_mounted_in_another_app_and_keeps_its_guard(settings):
    critic = Agent(TestModel(custom_output_args={"feedback": "", "good_enough": True}))
    narthex = Narthex(
        settings,
        model=TestModel(call_tools=[], custom_output_text="Hi"),
        steps={"essay": reflection("plain", critic=critic)},
    )
    host = FastAPI(lifespan=narthex.lifespan)
    host.mount("/ai", narthex.app)
    client = httpx2.AsyncClient(transport=httpx2.ASGITransport(host), base_url="http://127.0.0.1/ai")
    async with host.router.lifespan_context(host), client:
        assert [(await client.get(path)).status_code for path in ("/health", "/docs", "/chats")] == [200, 200, 401]
        client.headers["authorization"] = f"Bearer {TOKEN}"
        assert '"output":"Hi"' in (await client.post("/stream", json={"query": "Go.", "agent": "essay"})).text
        card = (await client.get("/.well-known/agent-card.json")).json()
        assert card["supportedInterfaces"][0]["url"] == "http://127.0.0.1/ai/a2a"
        listed = {"jsonrpc": "2.0", "id": 1, "method": "ListTasks", "params": {}}
        assert "result" in (await client.post("/a2a", json=listed, headers={"a2a-version": "1.0"})).json()
        assert (await client.get("/a2a/tasks", headers={"a2a-version": "1.0"})).status_code == 200
        assert await narthex.run("assistant", "Hello") == "Hi"
