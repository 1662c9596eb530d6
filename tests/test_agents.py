import json
import time

import pytest

from tests.support.gateway import API_KEY, unique
from tests.support.model import call, chunk, say, script, text_of
from tests.support.stdio_server import PIXEL


def test_an_agent_has_its_own_tools_and_settings(gateway, model):
    gateway.ask(prompt := unique(), agent="narrow")
    (sent,) = model.requests_for(prompt)
    assert ([tool["function"]["name"] for tool in sent["tools"]], sent["temperature"]) == (["t_read"], 0.25)


def test_typed_output_is_checked_and_retried(gateway, chat):
    stream = gateway.ask(
        script(say("In prose"), call(("final_result", {"n": "x"})), call(("final_result", {"n": 4}))),
        chat,
        agent="typed",
    )
    assert stream.last["output"] == {"n": 4}
    assert json.loads(gateway.messages(chat)[-1]["content"]) == {"n": 4}
    assert gateway.ask("next", chat).last["status"] == "completed"


@pytest.mark.parametrize("tool", ["insistent", "cautious"])
def test_an_own_agents_wish_for_approval_is_honoured(gateway, line, tool):
    stream = gateway.send(script(call((tool, {"line": line}))), agent="own")
    request = stream.until("approval_required")
    assert gateway.effects(line) == 0
    gateway.decide(request)
    assert (stream.finish().text, gateway.effects(line)) == ("done", 1)


def test_an_own_agents_tools_and_ours(gateway):
    stream = gateway.ask(
        script(call(*[(tool, {}) for tool in ("whoami", "picky", "faulty", "exiting", "t_read", "t_fail")])),
        agent="own",
    )
    assert {event["tool"]: (event["status"], event["content"]) for event in stream.of("tool_result")} == {
        "whoami": ("success", "admin"),
        "picky": ("retried", "Try another way."),
        "faulty": ("failed", "KeyError: 'oops'"),
        "exiting": ("failed", "SystemExit: 2"),
        "t_read": ("success", "did read"),
        "t_fail": ("failed", "did fail"),
    }
    assert stream.last["status"] == "completed"


def test_an_own_tool_that_times_out_is_of_unknown_outcome(gateway, line):
    stream = gateway.send(script(call(("slow", {"line": line}))), agent="own")
    gateway.decide(stream.until("approval_required"))
    assert (stream.until("tool_result")["status"], gateway.effects(line)) == ("unknown", 1)


def test_an_own_agents_capabilities_see_the_stream(gateway, model, line):
    stream = gateway.send(script(say("a b c d", pace=0.02, hold=line)), agent="shouting")
    stream.until("text_delta")
    model.holds[line].set()
    assert stream.finish().text == "a B C D"


def test_429_and_5xx_are_retried(gateway, model):
    assert gateway.ask(prompt := script(say("at last", fail=[429, 503, 500]))).text == "at last"
    assert len(model.requests_for(prompt)) == 4


@pytest.mark.parametrize(("failures", "tries"), [([500] * 9, 4), ([400], 1)])
def test_an_outage_fails_the_run_and_harms_no_chat(gateway, model, chat, failures, tries):
    last = gateway.ask(prompt := script(say("never", fail=failures)), chat).last
    assert (last["status"], last["error"]["code"], len(model.requests_for(prompt))) == ("failed", "model_error", tries)
    assert "scripted failure" in last["error"]["detail"]
    assert gateway.ask("again", chat).text == "ok"


@pytest.mark.parametrize("agent", ["assistant", "own"])
def test_a_cut_off_answer_is_dropped_and_retried(gateway, chat, agent):
    stream = gateway.ask(script(say("one two", fail=["cut"])), chat, agent=agent)
    (dropped,) = stream.of("message_dropped")
    assert "".join(e["text"] for e in stream.of("text_delta") if e["message_id"] != dropped["message_id"]) == "one two"
    assert [message["content"] for message in gateway.messages(chat)[1:]] == ["one two"]


def test_the_fallback_answers_and_the_key_is_never_shown(gateway):
    assert gateway.ask("hi", agent="rescued").text == "ok"
    failed = gateway.ask("hi", agent="broken")
    assert "Incorrect API key provided: Bearer ***" in failed.last["error"]["detail"]
    assert API_KEY not in gateway.log + str(gateway.get(f"/runs/{failed.run_id}"))


def test_a_refused_file_does_not_spoil_the_chat(gateway, chat):
    files = [{"name": "dot.png", "media_type": "image/png", "data": PIXEL}]
    assert "takes no images" in gateway.ask("look", chat, agent="blind", files=files).last["error"]["detail"]
    assert gateway.ask("never mind", chat, agent="blind").text == "ok"
    assert gateway.messages(chat)[0]["files"]


@pytest.mark.parametrize("agent", ["windowed", "small"])
def test_a_long_chat_is_compacted_and_stays_whole(gateway, model, chat, agent):
    """`windowed` knows its window. `small` learns of it from the provider's error."""
    prompts = [f"{chat} turn {n} " + "word " * 200 for n in range(14)]
    runs = [gateway.ask(prompt, chat, agent=agent).last for prompt in prompts]
    assert [run["output"] for run in runs] == ["ok"] * 14
    assert [message["content"] for message in gateway.messages(chat)[::2]] == prompts
    last = model.requests_for(prompts[-1])[-1]
    assert text_of(last["messages"][0]).startswith("Notes on the conversation") and len(json.dumps(last)) < 8000
    assert sum(run["usage"]["model_calls"] > 1 for run in runs) <= 3


def test_one_long_turn_is_compacted_between_calls(gateway, model):
    prompt = script(call(("t_read", {"line": "word " * 30})), call(("t_read", {}), tokens=1900))
    assert gateway.ask(prompt, agent="windowed").last["error"] is None
    assert any(text_of(body["messages"][0]).startswith("Notes on") for body in model.requests_for(prompt))


def test_a_message_too_long_for_the_model_fails_alone(gateway, chat):
    assert "context length" in gateway.ask("word " * 5000, chat, agent="small").last["error"]["detail"]
    assert gateway.ask("shorter", chat, agent="small").text == "ok"


def test_limits(launch, chat, line):
    limits = {"model_calls": 5, "tokens": 1000, "seconds": 1.5, "repeated_calls": 2}
    gateway = launch({"limits": limits}, env={"NARTHEX_MAX_LIVE_RUNS": "1", "NARTHEX_MAX_REQUEST_BYTES": "5000"})
    gateway.tools()
    for name, replies in {
        "model_calls": [call(("t_read", {"n": n})) for n in range(9)],
        "tokens": [call(("t_read", {}), tokens=1000)],
        "seconds": [call(("t_read", {"seconds": 30}))],
        "repeated_calls": [call(("t_read", {"line": line}))] * 4,
    }.items():
        error = gateway.ask(script(*replies), chat).last["error"]
        assert (error["code"], f"limits.{name}" in error["detail"]) == ("limit_reached", True)
    assert gateway.effects(line) == 2

    waiting = gateway.send(script(call(("t_write", {"line": "x"}))), chat)
    request = waiting.until("approval_required")
    gateway.send("queued, so not counted", chat, on_busy="queue")
    working = gateway.send(script(say("one two", hold=unique())))
    refused = gateway.http.post("/stream", json={"query": "one too many"})
    assert (refused.status_code, refused.headers["retry-after"], "MAX_LIVE_RUNS" in refused.text) == (429, "1", True)
    assert working.finish().last["status"] == "failed"
    time.sleep(0.2)
    gateway.decide(request)
    assert waiting.finish().last["status"] == "completed"

    headers = {"content-type": "application/json"}
    for content in (b" " * 5001, iter([b" " * 3000] * 2)):
        refused = gateway.http.post("/stream", content=content, headers=headers)
        assert (refused.status_code, "MAX_REQUEST_BYTES" in refused.text) == (413, True)


def test_a_file_that_another_model_took_does_not_block_this_one(gateway, model, chat):
    gateway.ask("look", chat, files=[{"name": "dot.png", "media_type": "image/png", "data": PIXEL}])
    assert gateway.ask("and you?", chat, agent="blind").text == "ok"
    gateway.ask(prompt := unique(), chat)
    assert PIXEL in str(model.requests_for(prompt))


@pytest.mark.parametrize("reason", ["error", "abort", "content_filter"])
def test_an_answer_that_the_provider_broke_off_is_no_success(gateway, reason):
    raw = [f"data: {json.dumps(sent)}\n\n" for sent in (chunk({"content": "par"}), chunk({}, reason))]
    assert gateway.ask(script({"raw": raw})).last["error"]["code"] == "model_error"


def test_a_page_in_place_of_a_stream_is_shown(gateway):
    assert "<h1>Sign in" in gateway.ask(script({"raw": ["<h1>Sign in</h1>"]})).last["error"]["detail"]
