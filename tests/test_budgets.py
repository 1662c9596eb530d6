"""Budgets, rate limits and the report of usage. Each scripted reply costs 20 tokens in and 10 out."""

import json
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.support.gateway import unique
from tests.support.model import call, chunk, say, script

PRICE = 20 * 1000 / 1e6 + 10 * 2000 / 1e6


@pytest.fixture(scope="module")
def team(launch_once):
    budgets = [
        {"per": "run", "tokens": 100, "owners": "run-*"},
        {"per": "run", "tokens": 100_000, "owners": "roomy-*"},
        {"per": "owner", "tokens": 10**9, "tenants": "limited"},
        {"per": "chat", "calls": 2, "owners": "chat-*"},
        {"per": "owner", "dollars": PRICE * 2.5, "period": "day", "owners": "money-*", "warn_at": 0.5},
        {"per": "owner", "calls": 1, "owners": "once-*"},
        {"per": "tenant", "calls": 7, "period": "month", "tenants": "calls"},
        {"per": "tenant", "tokens": 200, "tenants": "tokens"},
    ]
    config = {
        "agents": {"worker": {}, "unpriced": {"model": "openai-chat:unpriced"}},
        "flows": {"wide": {"parallel": ["worker"] * 12}, "pair": {"chain": ["worker", "worker"]}},
        "tenants": {"calls": {}, "tokens": {}, "quiet": {}, "limited": {"limits": {"model_calls": 3}}},
        "prices": {"scripted": {"input": 1000, "output": 2000}},
        "budgets": budgets,
        "rate_limits": [{"requests": 3, "owners": "eager-*"}, {"per": "tenant", "runs": 2, "tenants": "quiet"}],
    }
    return launch_once(config)


def named(team, kind):
    return team.member(name=f"{kind}-{unique()}")


def code_of(stream):
    return (stream.last["error"] or {}).get("code")


def test_parallel_branches_overshoot_a_runs_tokens_by_one_call_at_most(team, model):
    stream = named(team, "run").ask(asked := unique(), agent="wide")
    assert (code_of(stream), len(model.requests_for(asked))) == ("budget_exceeded", 4)
    assert [event["code"] for event in stream.of("warning")] == ["budget_low"]


@pytest.mark.parametrize("tenant", ["calls", "tokens"])
def test_a_tenants_owners_share_its_budget_when_they_all_come_at_once(team, model, tenant):
    members, asked = [team.member(tenant=tenant) for _ in range(4)], unique()
    with ThreadPoolExecutor(16) as pool:
        codes = list(pool.map(lambda member: code_of(member.ask(asked)), members * 4))
    assert (codes.count(None), codes.count("budget_exceeded"), len(model.requests_for(asked))) == (7, 9, 7)
    (standing,) = members[0].get("/api/usage")["budgets"]
    assert (standing["name"], standing["used"]) == (tenant, 7 if tenant == "calls" else 210)


def test_long_requests_take_turns_and_a_cancelled_one_is_charged(team, model):
    owner, hold = named(team, "roomy"), unique()
    frames = chunk(
        {"content": "ok"}, "stop", usage={"prompt_tokens": 60_000, "completion_tokens": 1, "total_tokens": 60_001}
    )
    stream = owner.ask(
        asked := script({"raw": [f"data: {json.dumps(frames)}\n\n", "data: [DONE]\n\n"]}) + " " * 200_000, agent="wide"
    )
    assert (code_of(stream), len(model.requests_for(asked[:50]))) == ("budget_exceeded", 2)
    stream = owner.send(script(say("a b", hold=hold)) + " " * 40_000)
    stream.until("text_delta")
    assert owner.cancel(stream.run_id).json()["usage"]["input_tokens"] > 10_000
    model.holds[hold].set()


def test_a_runs_own_limit_holds_under_a_shared_budget(team, model):
    stream = team.member(tenant="limited").ask(asked := unique(), agent="wide")
    assert (code_of(stream), stream.last["usage"]["model_calls"], len(model.requests_for(asked)) <= 3) == (
        "limit_reached",
        3,
        True,
    )


def test_a_chats_budget_spans_its_runs(team):
    owner = named(team, "chat")
    assert [code_of(owner.ask("Hi", chat)) for chat in "aaab"] == [None, None, "budget_exceeded", None]


def test_money_warns_then_stops_and_neither_a_deletion_nor_a_restart_refunds_it(team):
    owner = named(team, "money")
    assert "has no price" in owner.ask("Hi", agent="unpriced").last["error"]["detail"]
    streams = [owner.ask("Hi", "a") for _ in range(3)]
    assert [(len(s.of("warning")), s.last["usage"]["dollars"]) for s in streams] == [(0, PRICE), (1, PRICE), (1, PRICE)]
    owner.http.delete("/chats/a")
    team.restart()
    assert "0.1 dollars a day" in owner.ask("Hi").last["error"]["detail"]
    team.sql("UPDATE spending SET day = '2020-01-01' WHERE owner = ?", owner.owner)
    assert code_of(owner.ask("Hi")) is None


def test_a_clients_own_chores_are_charged_too(team):
    owner, body = named(team, "once"), {"model": "assistant", "messages": [{"role": "user", "content": "A title?"}]}
    answers = [owner.http.post("/v1/chat/completions", json=body, headers={"x-openwebui-task": "title"}) for _ in "12"]
    assert ([answer.status_code for answer in answers], owner.get("/chats")["items"]) == ([200, 402], [])


def test_usage_is_reported_by_step_and_to_whoever_may_see_it(team):
    owner = team.member()
    owner.ask(script(call(("t_read", {}))), "first")
    steps = owner.get(f"/runs/{owner.ask('Hi', 'second', agent='pair').run_id}/steps")["items"]
    assert [(step["model_calls"], step["dollars"]) for step in steps] == [(2, 2 * PRICE), (1, PRICE), (1, PRICE)]
    assert (steps[2]["after"], steps[1]["ended_at"] <= steps[2]["started_at"]) == ([steps[1]["step"]], True)

    def calls(viewer, **query):
        return {line["key"]: line["model_calls"] for line in viewer.get("/api/usage", **query)["items"]}

    assert (calls(owner, by="agent"), calls(owner, by="chat")) == (
        {"assistant": 2, "pair": 2},
        {"first": 2, "second": 2},
    )
    assert (calls(owner, by="owner"), calls(owner, until=1e9)) == ({owner.owner: 4}, {})
    assert owner.get("/api/usage")["total"] == pytest.approx(
        {"model_calls": 4, "input_tokens": 80, "output_tokens": 40, "dollars": 4 * PRICE}
    )
    assert calls(team, by="owner")[owner.owner] == 4
    assert owner.owner not in calls(team.member("admin", tenant="calls"), by="owner")


def test_rate_limits_answer_429_with_the_time_to_wait(team):
    eager = named(team, "eager")
    answers = [eager.http.get("/chats") for _ in range(3)] + [
        eager.http.post(path, json={}) for path in ("/a2a", "/mcp")
    ]
    assert [answer.status_code for answer in answers] == [200, 200, 200, 429, 429]
    assert (answers[3].json()["code"], 1 < int(answers[3].headers["retry-after"]) <= 20) == ("rate_limited", True)
    assert named(team, "eager").http.get("/chats").status_code == 200

    one, other = team.member(tenant="quiet"), team.member(tenant="quiet")
    retried = {one.ask("Hi", headers={"idempotency-key": "k"}).run_id for _ in range(3)}
    other.ask("Hi")
    refused = other.http.post("/stream", json={"query": "Hi", "chat_id": "late"})
    assert (len(retried), refused.status_code, other.http.get("/chats/late").status_code) == (1, 429, 404)
