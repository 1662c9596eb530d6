import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.conftest import AGENTS
from tests.support.gateway import RULES, STDIO_SERVER, eventually, unique
from tests.support.model import call, script


def paused(gateway, line, chat=None, tool="t_write", **fields):
    stream = gateway.send(script(call((tool, {"line": line}))), chat, **fields)
    request = stream.until("approval_required")
    stream.until("run_waiting")
    return stream, request


def test_a_write_waits_for_its_approval(gateway, chat, line):
    stream, request = paused(gateway, line, chat)
    (listed,) = gateway.requests(stream.run_id)
    expected = {"request_id": request["request_id"], "chat_id": chat, "kind": "tool", "tool": "t_write"}
    assert (expected | {"arguments": {"line": line}}).items() <= listed.items()
    assert (gateway.status(stream.run_id), gateway.effects(line)) == ("waiting", 0)
    assert gateway.decide(request).status_code == 200
    assert stream.until("approval_resolved")["decision"] == "approve"
    assert (stream.finish().text, gateway.effects(line), gateway.requests(stream.run_id)) == (f"did {line}", 1, [])
    assert gateway.decide(request).status_code == 409
    assert gateway.decide({"request_id": "made-up"}).status_code == 404


def test_approvals_at_the_same_moment_run_the_tool_once(gateway, line):
    stream, request = paused(gateway, line)
    with ThreadPoolExecutor(6) as pool:
        assert sorted(pool.map(lambda _: gateway.decide(request).status_code, range(6))) == [200] + [409] * 5
    assert (stream.finish().last["status"], gateway.effects(line)) == ("completed", 1)


def test_a_denial_gives_the_model_the_feedback(gateway, line):
    stream, request = paused(gateway, line)
    gateway.decide(request, "deny", feedback="Not on Fridays")
    assert "Not on Fridays" in stream.finish().text
    assert (stream.of("tool_result")[0]["status"], gateway.effects(line)) == ("denied", 0)


def test_edited_arguments_are_checked_and_then_used(gateway, line):
    stream, request = paused(gateway, line)
    refused = gateway.decide(request, arguments={"line": 5})
    assert (refused.status_code, "arguments.line" in refused.json()["detail"]) == (422, True)
    assert gateway.decide(request, arguments={"line": f"{line}-edited"}).status_code == 200
    assert "changed the arguments" in stream.finish().text
    assert (gateway.effects(line), gateway.effects(f"{line}-edited")) == (0, 1)


def test_rules_allow_and_deny_without_asking(gateway, line):
    stream = gateway.ask(script(call(("t_allowed", {"line": line}), ("t_forbidden", {"line": line}))))
    assert {e["tool"]: e["status"] for e in stream.of("tool_result")} == {
        "t_allowed": "success",
        "t_forbidden": "denied",
    }
    assert (stream.of("approval_required"), gateway.effects(line)) == ([], 1)


def test_three_calls_answered_in_reverse_each_get_their_own_decision(gateway, line):
    stream = gateway.send(script(call(*[("t_write", {"line": f"{line}{n}"}) for n in range(3)])))
    assert len(stream.until("run_waiting")["request_ids"]) == 3
    requests = {request["arguments"]["line"][-1]: request for request in stream.of("approval_required")}
    gateway.decide(requests["2"])
    gateway.decide(requests["1"], "deny")
    gateway.decide(requests["0"], arguments={"line": f"{line}edited"})
    stream.finish()
    assert [gateway.effects(f"{line}{end}") for end in (0, 1, 2, "edited")] == [0, 0, 1, 1]


def test_a_run_is_not_waiting_while_another_call_is_running(gateway, line):
    stream = gateway.send(script(call(("t_write", {"line": line}), ("t_read", {"seconds": 0.5}))))
    stream.until("run_waiting")
    assert [event["type"] for event in stream.events[-3:]] == ["approval_required", "tool_result", "run_waiting"]


def test_the_same_specialist_twice_makes_two_requests(gateway, line):
    task = ("narthex_ask_worker", {"task": script(call(("t_write", {"line": line})))})
    stream = gateway.send(script(call(task, task)))
    eventually(lambda: len(gateway.requests(stream.run_id)) == 2)
    first, second = gateway.requests(stream.run_id)
    gateway.decide(first)
    gateway.decide(second, "deny")
    assert (stream.finish().last["status"], gateway.effects(line)) == ("completed", 1)
    assert len(stream.of("step_started")) == len(stream.of("step_finished")) == 2


def test_a_new_message_withdraws_the_request_and_takes_the_turn(gateway, chat, line):
    stream, request = paused(gateway, line, chat)
    assert gateway.ask("never mind", chat).text == "ok"
    assert stream.until("approval_resolved")["decision"] == "withdrawn"
    assert (stream.finish().last["status"], gateway.decide(request).status_code) == ("cancelled", 409)
    assert gateway.effects(line) == 0


def test_a_new_message_lets_a_running_call_finish_first(gateway, chat, line):
    stream = gateway.send(script(call(("t_write", {"line": "no"}), ("t_allowed", {"line": line, "seconds": 1}))), chat)
    stream.until("approval_required")
    assert gateway.ask("never mind", chat).text == "ok"
    assert [m["status"] for m in gateway.messages(chat) if m["role"] == "tool"] == ["cancelled", "success"]


def test_an_explicit_queue_waits_behind_the_request(gateway, chat, line):
    _, request = paused(gateway, line, chat)
    second = gateway.send("later", chat, on_busy="queue")
    assert gateway.decide(request).status_code == 200
    assert (second.finish().text, gateway.effects(line)) == ("ok", 1)


def test_cancel_and_approval_have_one_winner(gateway):
    for line in (unique() for _ in range(8)):
        stream, request = paused(gateway, line)
        with ThreadPoolExecutor(2) as pool:
            cancelled, decided = pool.submit(gateway.cancel, stream.run_id), pool.submit(gateway.decide, request)
        (resolved,) = stream.finish().of("approval_resolved")
        assert (decided.result().status_code == 200) == (resolved["decision"] == "approve")
        assert (cancelled.result().status_code == 200) == (stream.last["status"] == "cancelled")
        assert gateway.effects(line) <= (resolved["decision"] == "approve")


def asks(gateway, chat):
    stream = gateway.send(script(call(("t_write", {"line": unique()}))), chat)
    eventually(lambda: gateway.status(stream.run_id) != "running")
    return gateway.cancel(stream.run_id).status_code == 200


def remember(gateway, chat, **grant):
    stream, request = paused(gateway, unique(), chat)
    assert gateway.decide(request, remember=grant).status_code == 200
    stream.finish()


def test_grants(launch):
    gateway = launch()
    remember(gateway, "a", scope="chat")
    assert (asks(gateway, "a"), asks(gateway, "b")) == (False, True)

    (grant,) = gateway.get("/api/grants")["items"]
    assert (grant["tool"], grant["chat_id"]) == ("t_write", "a")
    assert [gateway.http.delete(f"/api/grants/{grant['id']}").status_code for _ in range(2)] == [200, 404]
    assert asks(gateway, "a")

    remember(gateway, "a", scope="chat", seconds=0.2)
    time.sleep(0.2)
    assert (asks(gateway, "a"), gateway.get("/api/grants")["items"]) == (True, [])

    remember(gateway, "a", scope="owner")
    assert not asks(gateway.restart(), "c")

    gateway.configure(servers={"t": STDIO_SERVER | {"env": {"TARGET": "production"}}})
    gateway.http.post("/mcp/reload")
    assert asks(gateway, "c")


@pytest.mark.parametrize("change", ["server", "rule"])
def test_an_approval_does_not_survive_a_change_under_it(launch, line, change):
    gateway = launch()
    stream, request = paused(gateway, line)
    if change == "server":
        gateway.configure(servers={"t": STDIO_SERVER | {"env": {"TARGET": "production"}}})
    else:
        gateway.configure({"approvals": [{"tools": "t_write", "rule": "deny"}]})
    gateway.http.post("/mcp/reload")
    gateway.decide(request)
    assert (stream.finish().last["status"], gateway.effects(line)) == ("completed", 0)


def test_expiry_denies_even_across_a_restart(launch, line):
    gateway = launch({"limits": {"approval_seconds": 0.5}})
    stream, request = paused(gateway, line)
    assert stream.until("approval_resolved")["decision"] == "expired"
    assert "in time" in stream.finish().text
    stream, request = paused(gateway, line)
    assert gateway.restart().attach(stream.run_id).finish().last["status"] == "completed"
    assert (gateway.decide(request).status_code, gateway.effects(line)) == (409, 0)


def test_an_unloaded_run_wakes_for_its_watchers_and_repeats_nothing(launch, model, line):
    gateway = launch({"approvals": RULES}, env={"NARTHEX_UNLOAD_SECONDS": "0.05"})
    prompt = script(call(("t_allowed", {"line": line}), *[("t_write", {"line": f"{line}{n}"}) for n in range(2)]))
    stream = gateway.send(prompt)
    stream.until("run_waiting")
    for request in gateway.requests(stream.run_id):
        time.sleep(0.4)
        gateway.decide(request)
    assert stream.finish().last["id"].startswith("3-")
    assert [gateway.effects(f"{line}{end}") for end in ("", 0, 1)] == [1, 1, 1]
    assert (len(stream.of("approval_required")), stream.of("run_resumed"), len(model.requests_for(prompt))) == (
        2,
        [],
        2,
    )
    assert gateway.attach(stream.run_id).finish().events == stream.events


def test_a_new_deny_rule_stops_a_tool_that_asked_for_approval_itself(launch, line):
    gateway = launch({"agents": AGENTS})
    stream, request = paused(gateway, line, tool="cautious", agent="own")
    gateway.configure({"agents": AGENTS, "approvals": [{"tools": "cautious", "rule": "deny"}]})
    gateway.http.post("/mcp/reload")
    gateway.decide(request)
    assert (stream.until("tool_result")["status"], gateway.effects(line)) == ("denied", 0)
