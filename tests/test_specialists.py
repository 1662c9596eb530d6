import json
import random
import sys

import pytest
from pydantic_ai import ToolDefinition

from app.tools.groups import group
from app.tools.mcp.listing import Listing
from app.tools.tool import Tool
from tests.conftest import ROOT, outside
from tests.support.catalogue import SUBJECTS, VERBS, made_up, serving, tool
from tests.support.gateway import STDIO_SERVER
from tests.support.model import call, script, text_of, tools_of
from tests.support.transforms import pass_the_transforms

FULL_SERVER = {"command": sys.executable, "args": [str(ROOT / "tests/support/full_server.py")]}


def hand_over(specialist, *replies):
    return script(call(("narthex_hand_over", {"specialist": specialist, "task": script(*replies)})))


def of_servers(agents):
    return [name for name, agent in agents.items() if agent["server"]]


def test_a_specialist_is_listed_handed_over_to_addressed_and_rebuilt(launch, model, line):
    tools = [listed | {"annotations": {}} for listed in made_up(SUBJECTS[:4])]
    gateway = launch(**serving("big", tools))
    agents = gateway.agents()
    assert of_servers(agents) == ["big_flight", "big_hotel", "big_invoice", "big_recipe"]
    assert sorted(agents["big_hotel"]["tools"]) == sorted(f"big_{verb}_hotel" for verb in VERBS)
    assert gateway.ask("Hello", agent="big_hotel").text == "ok"
    assert sorted(tools_of(model.requests[-1])) == sorted(agents["big_hotel"]["tools"])

    stream = gateway.send(hand_over("big_hotel", call(("big_create_hotel", {"line": line}))))
    request = stream.until("approval_required")
    tagged = [
        listed | {"_meta": {"fastmcp": {"tags": ["Trips" if n < 18 else "Home"]}}} for n, listed in enumerate(tools)
    ]
    (gateway.folder / "big.json").write_text(json.dumps(tagged))
    assert of_servers(gateway.restart().agents()) == ["big_home_hotel", "big_home_recipe", "big_trips"]
    gateway.decide(request)  # the run keeps the specialist that it had
    assert (gateway.attach(stream.run_id).finish().last["output"], gateway.effects(line)) == (f"did {line}", 1)
    assert "Did you mean 'big_trips'" in gateway.ask(hand_over("big_trip")).text

    gateway.configure({"agents": {"assistant": {"tools": ["big_[!g]*"]}}})
    gateway.http.post("/mcp/reload")
    assert "No specialist 'big_trips'" in gateway.ask(hand_over("big_trips")).text


@pytest.mark.parametrize("seed", range(20))
def test_groups_have_ten_to_twenty_tools_whatever_their_order(seed):
    rng = random.Random(seed)
    names = {
        f"{rng.choice(VERBS)}_{rng.choice(SUBJECTS[: seed + 1])}_{rng.randrange(9)}" for _ in range(20 + seed * 15)
    }
    tools = [Tool(ToolDefinition(name=name, description=name), None, own_name=name) for name in sorted(names)]
    groups = [found.tools for found in group(tools)]
    assert all(10 <= len(members) <= 20 for members in groups)
    assert sorted(member.name for members in groups for member in members) == sorted(names)
    assert [found.tools for found in group(rng.sample(tools, len(tools)))] == groups


def test_tools_are_selected_by_capability(launch):
    extra = serving("shop", [tool("buy", "")], capabilities=["commerce"])
    agents = {"buyer": {"capabilities": "commerce", "tools": "t_read"}, "lost": {"capabilities": "comerce"}}
    gateway = launch({"agents": agents}, extra["servers"] | {"t": STDIO_SERVER}, files=extra["files"])
    assert sorted(gateway.agents()["buyer"]["tools"]) == ["shop_buy", "t_read"]
    assert "agents.lost.capabilities: 'comerce' matches no capabilities" in gateway.doctor()


def test_agents_use_prompts_and_resources_under_the_rules(launch, model):
    rules = [{"tools": "full_test://static-binary", "rule": "deny"}]
    gateway = launch({"approvals": rules}, {"full": FULL_SERVER})

    def read(**arguments):
        return gateway.use("full_read_resource", arguments)

    assert read(uri="test://static-text")["content"] == "Some text."
    assert "123" in read(uri="test://template/123/data")["content"]
    assert read(uri="test://static-binary")["status"] == "denied"
    listed = read()["content"]
    assert ("test://static-text" in listed, "test://static-binary" in listed) == (True, False)
    prompt = "full_prompt_prompt_with_arguments"
    assert "hello" in gateway.use(prompt, {"arg1": "hello", "arg2": "world"})["content"]
    assert "untrusted" in text_of(model.requests[-1]["messages"][-1])


def test_the_schemas_of_real_servers_load_and_pass_each_providers_transform():
    schemas = []
    for tools in json.loads((outside("TEST_DATA") / "mcp-catalogues.json").read_text()).values():
        listing = Listing()
        schemas += [listed["inputSchema"] for listed in listing.take(tools)]
        assert listing.left_out == {}
    assert len(schemas) == 527
    pass_the_transforms(schemas)
