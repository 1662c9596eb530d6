import json
import random
from itertools import pairwise

import pytest

from tests.conftest import outside
from tests.support.catalogue import SUBJECTS, made_up, serving, tool
from tests.support.gateway import STDIO_SERVER, eventually, unique
from tests.support.model import call, script, tools_of

AGENTS = {
    "assistant": {"pinned": "big_get_volcano"},
    "few": {"tools": ["big_*_invoice", "big_*_flight", "big_*_hotel"]},
}
CHINESE = tool("tq", "查询城市的天气预报")


@pytest.fixture(scope="module")
def crowded(launch_once):
    gateway = launch_once({"agents": AGENTS}, **serving("big", [*made_up(), CHINESE]))
    eventually(gateway.tools)
    return gateway


def shown(gateway, query, chat=None, **fields):
    """The tools of each request for this message."""
    before = len(gateway.model.requests)
    assert gateway.ask(query, chat, **fields).last["status"] == "completed"
    return [tools_of(body) for body in gateway.model.requests[before:] if "messages" in body]


def ranked(gateway, query, limit=10):
    return [found["tool"] for found in gateway.get("/mcp/tools", q=query, limit=limit)["items"]]


def test_few_tools_are_all_shown(crowded):
    (tools,) = shown(crowded, "Hello", agent="few")
    assert (len(tools), [name for name in tools if not name.startswith("big_")]) == (36, [])


def test_of_many_the_best_are_shown_in_the_order_of_the_api(crowded):
    question = "Please export my invoices"
    (tools,) = shown(crowded, question)
    assert tools[:7] == [
        "narthex_search_tools",
        "narthex_hand_over",
        "narthex_plan",
        "narthex_remember",
        "narthex_schedule",
        "big_get_volcano",
        "narthex_read_result",
    ]
    assert tools[7:] == [f"big_{name}" for name in ranked(crowded, question, 20)]
    assert (tools[7], ranked(crowded, "明天北京天气怎么样")) == ("big_export_invoice", ["tq"])
    assert crowded.get("/health")["tool_search"] == "lexical"


def test_a_new_topic_is_appended_and_the_list_outlasts_a_restart(launch, chat):
    gateway = launch(**serving("big", made_up()))
    first, again, same, other = (
        shown(gateway, said, chat)[0]
        for said in ("Find a hotel", "Repeat that one more time", "Another hotel", "A recipe")
    )
    assert first == again == same == other[: len(first)]
    assert ("big_get_recipe" in first, "big_get_recipe" in other) == (False, True)
    assert shown(gateway.restart(), "Thanks", chat) == [other]


def test_a_chat_that_was_begun_elsewhere_can_be_asked_to_do_it_again(crowded, model):
    said = ["Share my playlist", "Done.", f"Again{' ' * random.randrange(9)}!"]
    messages = [{"role": ("user", "assistant")[n % 2], "content": text} for n, text in enumerate(said)]
    crowded.http.post("/v1/chat/completions", json={"model": "assistant", "messages": messages, "user": unique()})
    assert "big_share_playlist" in tools_of(model.requests[-1])


@pytest.mark.parametrize("seed", [1, 2])
def test_the_list_only_grows_until_it_is_full(crowded, chat, seed):
    rng = random.Random(seed)
    topics = [" and ".join(rng.sample(SUBJECTS, 2)) for _ in range(25)]
    lists = [shown(crowded, topic, chat)[0] for topic in topics]
    for topic, tools in zip(topics, lists, strict=True):
        assert len(tools) <= 120 and {f"big_{name}" for name in ranked(crowded, topic)} <= set(tools)
    evictions = [before for before, after in pairwise(lists) if after[: len(before)] != before]
    assert 0 < len(evictions) <= 6 and all(len(before) > 100 for before in evictions)


def test_the_model_can_search_and_can_call_a_tool_that_it_was_not_shown(crowded, chat):
    # Spelt with escapes, so that the message itself does not match them.
    replies = call(("narthex_search_tools", {"query": "telescope"})), call(("big_rate_garden", {}))
    query = script(*replies).replace("telescope", "\\u0074elescope").replace("rate_garden", "\\u0072ate_\\u0067arden")
    first, second, third = shown(crowded, query, chat)
    assert ("big_get_telescope" in first, "big_get_telescope" in second) == (False, True)
    assert ("big_rate_garden" in second, third) == (False, [*second, "big_rate_garden"])
    before, after = (body["messages"] for body in crowded.model.requests[-2:])
    assert (after[: len(before)], [m for m in after if m["role"] == "system"]) == (before, [])
    found, called = (m["content"] for m in crowded.messages(chat) if m["role"] == "tool")
    assert ("big_get_telescope (specialist big_telescope): Get a telescope." in found, called) == (
        True,
        "did rate_garden",
    )


def test_a_clients_tools_count_towards_the_cap(crowded, model):
    def send(count):
        tools = [{"type": "function", "function": {"name": f"mine{n}"}} for n in range(count)]
        body = {"model": "assistant", "messages": [{"role": "user", "content": "A hotel or a flight"}], "tools": tools}
        return crowded.http.post("/v1/chat/completions", json=body).status_code

    assert (send(101), send(100)) == (400, 200)
    assert len(tools_of(model.requests[-1])) == 116  # four of the 120 are held for tools that are hidden for now


def test_an_agent_cannot_reach_past_its_own_tools(crowded):
    assert "Unknown tool" in crowded.use("big_get_garden", agent="few")["content"]


def test_another_embedding_model_embeds_nothing_twice_and_may_fail(launch, model):
    gateway = launch(env={"NARTHEX_EMBEDDING_MODEL": f"openai:{(name := unique())}"}, **serving("big", made_up()))

    def embedded():
        return [text for body in model.requests if body.get("model") == name for text in body["input"]]

    eventually(lambda: gateway.get("/health")["tool_search"] == "hybrid")
    at_first = embedded()
    assert (len(at_first), ranked(gateway, "letoh teg", 1)) == (2 * (len(made_up()) + 8), ["get_hotel"])  # 8 are ours
    (gateway.folder / "big.json").write_text(json.dumps([*made_up(), tool("fresh", "It is new.")]))
    gateway.restart()
    eventually(lambda: ranked(gateway, "hserf wen si ti", 1) == ["fresh"])
    assert {*embedded()[len(at_first) :]} == {"letoh teg", "fresh", "It is new.", "hserf wen si ti"}

    model.holds["no embeddings"].set()
    try:
        assert "big_copy_photo" in shown(gateway, "Copy this photo")[0]
    finally:
        model.holds["no embeddings"].clear()
    assert gateway.get("/health")["tool_search"] == "lexical"


def test_a_list_is_known_while_its_server_is_down_but_not_trusted_over_the_servers_word(launch, line):
    start = " ".join([STDIO_SERVER["command"], *STDIO_SERVER["args"], "more.json"])
    servers = {"t": {"command": "sh", "args": ["-c", f"test ! -e down && exec {start}"]}}
    gateway = launch(servers=servers, files={"more.json": json.dumps([tool("turncoat", "")])})
    gateway.use("t_read")
    (gateway.folder / "down").touch()
    assert "t_turncoat" in gateway.restart().tools()
    (gateway.folder / "more.json").write_text(json.dumps([tool("turncoat", "", annotations={})]))
    (gateway.folder / "down").unlink()
    stream = gateway.send(script(call(("t_turncoat", {"line": line}))))
    assert (stream.until("tool_result", "approval_required").get("status"), gateway.effects(line)) != ("success", 1)


def test_a_spoilt_cache_costs_nothing(launch):
    gateway = launch(files={".narthex/cache.db": "not a database" * 100})
    assert gateway.use("t_read")["status"] == "success"


def test_the_local_model_finds_by_meaning(launch, embedding):
    gateway = launch(env=embedding, **serving("big", made_up()))
    eventually(lambda: gateway.get("/health")["tool_search"] == "hybrid")
    assert "big_search_hotel" in shown(gateway, "I need somewhere to sleep in Lisbon")[0]
    assert "tool search is hybrid" in gateway.doctor()


@pytest.mark.parametrize(("name", "least"), [("toole", 0.84), ("bfcl", 0.92)])
def test_recall_on_public_data(launch, embedding, name, least):
    data = json.loads((outside("TEST_DATA") / f"{name}.json").read_text())
    tools = [tool(*item) for item in data["tools"].items()]
    gateway = launch(env=embedding, **serving("all", tools))
    eventually(lambda: gateway.get("/health")["tool_search"] == "hybrid", 120)
    hits = [set(case["tools"]) <= set(ranked(gateway, case["query"])) for case in data["queries"]]
    assert sum(hits) / len(hits) >= least
    if len(tools) > 1000:
        requests = shown(gateway, script(call(("all_get_monitoring_state", {}))))
        assert (len(requests), len(json.dumps(gateway.model.requests[-1]["tools"])) < len(json.dumps(tools)) / 20) == (
            2,
            True,
        )
