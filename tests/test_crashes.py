"""Each crash here is SIGKILL to a real process."""

import json
import resource
import signal
import sqlite3
import subprocess
import sys
import time

import pytest

from tests.conftest import AGENTS
from tests.support.gateway import NARTHEX, eventually, free_port, unique
from tests.support.model import call, chunk, say, script, text_of


def test_a_write_in_flight_is_not_repeated_and_a_repeat_asks(launch, chat, line):
    gateway = launch()
    slow = {"line": line, "seconds": 5}
    stream = gateway.send(script(call(("t_write", slow))), chat)
    gateway.decide(stream.until("approval_required"), remember={"scope": "owner"})
    eventually(lambda: gateway.effects(line))
    resumed = gateway.restart().attach(stream.run_id).finish()
    assert (resumed.last["status"], resumed.of("tool_result")[0]["status"]) == ("completed", "unknown")
    assert "Outcome unknown" in resumed.text and "Outcome unknown" in gateway.messages(chat)[2]["content"]

    again = gateway.restart().send(script(call(("t_write", slow))), chat)
    assert "may already have taken effect" in again.until("approval_required")["message"]
    assert gateway.effects(line) == 1
    assert gateway.use("t_write", {"line": "another"}, chat=chat)["status"] == "success"


def test_reads_and_idempotent_writes_are_retried_and_finished_calls_are_not(launch, model, line):
    gateway = launch()
    calls = [(f"t_{name}", {"line": f"{line}{name}", "seconds": 2}) for name in ("read", "idempotent")]
    stream = gateway.send(prompt := script(call(("t_allowed", {"line": line}), *calls)))
    stream.until("tool_result")
    eventually(lambda: gateway.effects(f"{line}read") and gateway.effects(f"{line}idempotent"))
    resumed = gateway.restart().attach(stream.run_id).finish()
    assert [event["status"] for event in resumed.of("tool_result")] == ["success"] * 3
    assert [gateway.effects(f"{line}{end}") for end in ("", "read", "idempotent")] == [1, 2, 2]
    assert len(model.requests_for(prompt)) == 2


def test_an_answer_cut_off_by_a_crash_starts_again_and_the_queue_goes_on(launch, model, chat):
    gateway = launch()
    stream = gateway.send(script(say("one two", hold=chat)), chat)
    seen = stream.until("text_delta")
    queued = gateway.send("second", chat).run_id
    gateway.stop()
    model.holds[chat].set()
    rest = gateway.start().attach(stream.run_id, seen["id"]).finish()
    assert (rest.events[0]["type"], rest.text) == ("run_resumed", "one two")
    assert not {event["id"] for event in rest.events} & {event["id"] for event in stream.events}
    assert gateway.attach(queued).finish().text == "ok"
    assert [message["content"] for message in gateway.messages(chat)[1:]] == ["one two", "second", "ok"]


def test_a_gated_tool_two_agents_deep_runs_once_after_a_restart(launch, model, line):
    gateway = launch({"agents": AGENTS})
    inner = script(call(("t_allowed", {"line": f"{line}inner"})), call(("t_write", {"line": line})))
    middle = script(call(("t_allowed", {"line": f"{line}middle"}), ("narthex_ask_worker", {"task": inner})))
    stream = gateway.send(
        script(call(("t_allowed", {"line": f"{line}top"}), ("narthex_ask_manager", {"task": middle})))
    )
    request = stream.until("approval_required")
    stream.until("run_waiting")
    before = len(model.requests)
    # The run keeps the agents that it began with.
    gateway.configure({"agents": {"worker": {"instructions": "Slack off."}}})
    assert gateway.restart().decide(request).status_code == 200
    assert gateway.attach(stream.run_id).finish().last["status"] == "completed"
    assert [gateway.effects(f"{line}{end}") for end in ("", "inner", "middle", "top")] == [1, 1, 1, 1]
    assert len(model.requests) - before == 3
    assert text_of(model.requests[before]["messages"][0]) == "Work hard."


def test_users_own_agents_and_steps_resume(launch, model, line):
    gateway = launch({"agents": AGENTS})
    prompt = script(
        call(("whoami", {}), ("nested", {}), ("pay", {"line": line}), ("pay", {"line": f"{line}slow", "seconds": 30}))
    )
    paying = gateway.send(prompt, agent="own")
    paying.until("run_waiting")
    quick, slow = sorted(gateway.requests(paying.run_id), key=lambda request: len(request["arguments"]))
    piped, fickle = gateway.send(f"{line}text", agent="pipeline"), gateway.send(f"{line}fickle", agent="fickle")
    questions = piped.until("approval_required"), fickle.until("approval_required")
    gateway.decide(slow)
    eventually(lambda: gateway.effects(f"{line}slow 1"))
    gateway.restart()

    gateway.decide(quick, arguments={"line": line, "amount": 7})
    results = gateway.attach(paying.run_id).finish().of("tool_result")
    assert sorted(result["status"] for result in results) == ["success"] * 3 + ["unknown"]
    assert (gateway.effects(f"{line} 7"), gateway.effects(f"{line}slow 1")) == (1, 1)
    sent = model.requests_for(prompt)[-1]["messages"]
    assert text_of(sent[0]) == "You are the user's own agent." and "not for the model" not in str(sent)

    gateway.decide(questions[0], content={"factor": 2})
    assert gateway.attach(piped.run_id).finish().last["output"] == {"result": 32}
    gateway.decide(questions[1])
    assert gateway.attach(fickle.run_id).finish().last["error"]["code"] == "replay_error"
    assert (gateway.effects(f"{line}text"), gateway.effects(f"{line}fickle")) == (1, 1)


def test_a_tool_that_is_gone_at_resume_is_still_of_unknown_outcome(launch, line):
    gateway = launch()
    stream = gateway.send(script(call(("t_allowed", {"line": line, "seconds": 5}))))
    eventually(lambda: gateway.effects(line))
    gateway.configure(servers={})
    assert "Outcome unknown" in gateway.restart().attach(stream.run_id).finish().text


def test_a_signature_is_echoed_after_a_restart(launch, model, line):
    gateway = launch()
    signed = {"extra_content": {"google": {"thought_signature": "c2lnbmVk"}}}
    made = {"index": 0, "id": "a", "function": {"name": "t_write", "arguments": json.dumps({"line": line})}} | signed
    frames = [f"data: {json.dumps(chunk({'tool_calls': [made]}, 'stop'))}\n\n"]
    stream = gateway.send(script({"raw": frames}))
    request = stream.until("approval_required")
    gateway.restart().decide(request)
    gateway.attach(stream.run_id).finish()
    assert signed.items() <= model.requests[-1]["messages"][1]["tool_calls"][0].items()


def test_a_crash_withdraws_a_question_whose_call_was_in_flight(launch):
    gateway = launch({"approvals": [{"tools": "t_ask", "rule": "allow"}]})
    stream = gateway.send(script(call(("t_ask", {}))))
    request = stream.until("approval_required")
    resumed = gateway.restart().attach(stream.run_id).finish()
    assert (resumed.of("approval_resolved")[0]["decision"], resumed.of("tool_result")[0]["status"]) == (
        "withdrawn",
        "unknown",
    )
    assert gateway.decide(request, content={"city": "Oslo"}).status_code == 409


def test_a_run_that_gets_no_further_is_given_up_but_one_that_waits_is_not(launch, model, line):
    gateway = launch()
    waiting = gateway.send(script(call(("t_write", {"line": line}))))
    request = waiting.until("approval_required")
    stuck = gateway.send(prompt := script(say("one two", hold=unique()))).run_id
    for tries in range(1, 5):
        eventually(lambda: len(model.requests_for(prompt)) == tries)  # noqa: B023
        gateway.restart()
    assert gateway.attach(stuck).finish().last["error"]["code"] == "replay_error"
    gateway.decide(request)
    assert gateway.attach(waiting.run_id).finish().last["status"] == "completed"


def test_sigterm_drains_for_a_bounded_time_and_the_rest_goes_on_later(launch, model, line):
    gateway = launch(env={"NARTHEX_DRAIN_SECONDS": "3"})
    gateway.tools()
    quick = gateway.send(script(call(("t_allowed", {"line": line, "seconds": 0.7}))))
    stuck = gateway.send(script(say("one two", hold=(hold := unique()))))
    late = gateway.send(script(call(("t_read", {"seconds": 1.5})), call(("t_allowed", {"line": f"{line}late"}))))
    eventually(lambda: gateway.effects(line))
    stuck.until("text_delta")
    began = time.monotonic()
    gateway.stop(signal.SIGTERM)
    assert time.monotonic() - began < 10
    assert (quick.finish().last["status"], stuck.finish().of("run_finished")) == ("completed", [])
    assert gateway.effects(f"{line}late") == 0
    assert "Traceback" not in gateway.log
    model.holds[hold].set()
    assert gateway.start().attach(stuck.run_id, stuck.last["id"]).finish().text == "one two"
    assert gateway.attach(late.run_id).finish().of("tool_result")[-1]["status"] == "success"
    assert (gateway.effects(line), gateway.effects(f"{line}late")) == (1, 1)


def test_stops_that_were_asked_for_do_not_count_against_a_run(launch, model):
    gateway, hold = launch(servers={}, env={"NARTHEX_DRAIN_SECONDS": "0.01"}), unique()
    run_id = gateway.send(script(say("a b", hold=hold))).run_id
    for tries in range(1, 5):
        eventually(lambda tries=tries: len(model.requests_for(hold)) == tries)
        gateway.restart(signal.SIGTERM)
    model.holds[hold].set()
    assert gateway.attach(run_id).finish().last["output"] == "a b"


def test_a_second_server_on_the_same_folder_is_refused(on_sqlite, gateway):
    command = [NARTHEX, "serve", "--port", str(free_port())]
    second = subprocess.run(command, cwd=gateway.folder, env=gateway.env, capture_output=True, text=True, timeout=60)
    assert (second.returncode, "Another Narthex" in second.stderr, "Traceback" in second.stderr) == (1, True, False)


def set_disk(gateway, full):
    if sys.platform != "linux":
        pytest.skip("limits another process's file size with prlimit")
    unlimited = resource.RLIM_INFINITY
    resource.prlimit(gateway.process.pid, resource.RLIMIT_FSIZE, (4096 if full else unlimited, unlimited))


def test_a_full_disk_fails_the_run_clearly_and_harms_no_chat(on_sqlite, launch, model, chat, line):
    gateway = launch()
    gateway.ask("before", chat)
    waiting = gateway.send(script(call(("t_write", {"line": line}))))
    request = waiting.until("approval_required")
    stream = gateway.send(script(call(("t_allowed", {"line": line}), hold=chat)), chat)
    stream.until("tool_call_delta")

    set_disk(gateway, full=True)
    model.holds[chat].set()
    assert (stream.finish().last["error"]["code"], gateway.status(stream.run_id)) == ("storage_error", "failed")
    for refused in (gateway.http.post("/stream", json={"query": "during", "chat_id": "new"}), gateway.decide(request)):
        assert (refused.status_code, refused.json()["code"]) == (503, "storage_error")
    assert (gateway.get("/health")["status"], gateway.effects(line)) == ("degraded", 0)

    set_disk(gateway, full=False)
    assert gateway.ask("after", chat).last["status"] == "completed"
    assert [message["role"] for message in gateway.messages(chat)] == ["user", "assistant", "user", "user", "assistant"]
    assert (gateway.decide(request).status_code, waiting.finish().last["status"]) == (200, "completed")
    assert (gateway.http.get("/chats/new").status_code, gateway.effects(line)) == (404, 1)
    assert gateway.restart().status(stream.run_id) == "failed"
    assert sqlite3.connect(gateway.folder / ".narthex/narthex.db").execute("PRAGMA integrity_check").fetchone() == (
        "ok",
    )


def test_a_full_disk_spares_the_run_ahead_and_a_failed_run_stays_failed(on_sqlite, launch, chat, line):
    gateway = launch()
    stream = gateway.send(script(call(("t_allowed", {"line": "ahead", "seconds": 1.5}))), chat)
    eventually(lambda: gateway.effects("ahead"))
    set_disk(gateway, full=True)
    assert gateway.http.post("/stream", json={"query": "behind", "chat_id": chat}).status_code == 503
    set_disk(gateway, full=False)
    assert (stream.finish().text, len(gateway.messages(chat))) == ("did ahead", 4)

    stream = gateway.send(script(call(("t_write", {"line": line}), ("t_read", {"seconds": 1}))))
    request = stream.until("approval_required")
    set_disk(gateway, full=True)
    assert stream.finish().last["status"] == "failed"
    set_disk(gateway, full=False)
    assert (gateway.decide(request).status_code, gateway.status(stream.run_id)) == (409, "failed")
    assert gateway.effects(line) == 0
