import base64
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.support.gateway import eventually, unique
from tests.support.model import call, say, script, text_of
from tests.support.stdio_server import PIXEL


def test_a_plain_question_makes_one_model_request(gateway, model, chat):
    prompt = script(say("Hello there", thinking="Let me see"))
    stream = gateway.ask(prompt, chat)
    assert (stream.events[0]["type"], stream.text) == ("run_started", "Hello there")
    assert "".join(event["text"] for event in stream.of("thinking_delta")) == "Let me see"
    assert all({"id", "type", "run_id", "chat_id", "step"} <= event.keys() for event in stream.events)
    assert stream.of("run_finished") == [stream.last]
    assert len(model.requests_for(prompt)) == 1
    run = gateway.get(f"/runs/{stream.run_id}")
    assert (run["status"], run["output"], run["error"], run["chat_id"]) == ("completed", "Hello there", None, chat)
    assert (run["usage"]["model_calls"], run["usage"]["input_tokens"], run["usage"]["output_tokens"]) == (1, 20, 10)


def test_a_one_tool_question_makes_two(gateway, model, chat, line):
    prompt = script(call(("t_read", {"line": line})))
    stream = gateway.ask(prompt, chat)
    assert (stream.text, gateway.effects(line), len(model.requests_for(prompt))) == (f"did {line}", 1, 2)
    assert stream.of("tool_call")[0]["arguments"] == {"line": line}
    assert [message["role"] for message in gateway.messages(chat)] == ["user", "assistant", "tool", "assistant"]


def test_the_next_turn_sees_the_chat(gateway, model, chat):
    gateway.ask(prompt := script(say("First answer")), chat)
    gateway.ask("And then?", chat)
    assert [text_of(m) for m in model.requests_for(prompt)[-1]["messages"]] == [prompt, "First answer", "And then?"]


def test_the_first_word_arrives_before_the_model_goes_on(gateway, model):
    stream = gateway.send(script(say("one two", hold=(hold := unique()))))
    assert stream.until("text_delta")["text"] == "one "
    model.holds[hold].set()
    assert stream.finish().text == "one two"


def test_reattaching_gives_exactly_the_rest(gateway):
    whole = gateway.ask(script(call(("t_read", {})), say("a b c d e", pace=0.05)))
    assert gateway.attach(whole.run_id).finish().events == whole.events
    for position, event in enumerate(whole.events):
        assert gateway.attach(whole.run_id, event["id"]).finish().events == whole.events[position + 1 :]


def test_a_run_outlives_its_connection(gateway, model):
    stream = gateway.send(script(say("one two three", hold=(hold := unique()))))
    seen = stream.until("text_delta")
    stream.close()
    rest = gateway.attach(stream.run_id, seen["id"])
    model.holds[hold].set()
    assert (rest.finish().text, rest.last["status"]) == ("two three", "completed")


def test_a_slow_reader_holds_up_nothing_and_misses_nothing(gateway):
    stream = gateway.send(script(*(call(*[("t_read", {"n": n, "m": m}) for m in range(20)]) for n in range(12))))
    eventually(lambda: gateway.status(stream.run_id) == "completed")
    assert len(stream.finish().of("tool_result")) == 240
    assert gateway.attach(stream.run_id).finish().events == stream.events


def test_cancel_keeps_the_partial_text(gateway, chat):
    stream = gateway.send(script(say("one two", hold=unique())), chat)
    seen = stream.until("text_delta")
    assert gateway.cancel(stream.run_id).json()["status"] == "cancelled"
    assert stream.finish().last["status"] == "cancelled"
    assert {"id": seen["message_id"], "content": "one "}.items() <= gateway.messages(chat)[-1].items()


def test_cancelling_a_completed_run_is_a_conflict(gateway):
    assert gateway.cancel(gateway.ask("hi").run_id).status_code == 409


def test_cancel_keeps_the_fast_result_and_closes_the_slow_calls(gateway, chat, line):
    slow = [(tool, {"line": line, "seconds": 30}) for tool in ("t_read", "t_allowed")]
    stream = gateway.send(script(call(("t_read", {"line": "fast"}), *slow)), chat)
    stream.until("tool_result")
    eventually(lambda: gateway.effects(line) == 2)
    gateway.cancel(stream.run_id)
    assert [m["status"] for m in gateway.messages(chat) if m["role"] == "tool"] == ["success", "cancelled", "unknown"]
    assert len(stream.finish().of("tool_result")) == 3
    eventually((gateway.folder / "cancelled").exists)
    assert gateway.ask("next", chat).last["status"] == "completed"


def test_two_messages_at_once_are_both_answered_in_order(gateway, chat):
    prompts = {script(say(f"answer {n}", pace=0.05)): f"answer {n}" for n in range(4)}
    with ThreadPoolExecutor(4) as pool:
        assert [s.text for s in pool.map(lambda prompt: gateway.ask(prompt, chat), prompts)] == list(prompts.values())
    stored = [message["content"] for message in gateway.messages(chat)]
    assert dict(zip(stored[::2], stored[1::2], strict=True)) == prompts


@pytest.fixture
def busy(gateway, model, chat):
    stream = gateway.send(script(say("one two", hold=chat)), chat)
    stream.until("text_delta")
    yield stream
    model.holds[chat].set()


def test_on_busy_queue(gateway, model, chat, busy):
    second = gateway.send("second", chat)
    assert gateway.status(second.run_id) == "queued"
    assert gateway.messages(chat)[-1]["content"] == "second"
    model.holds[chat].set()
    assert second.finish().text == "ok"
    assert [message["content"] for message in gateway.messages(chat)[1:]] == ["one two", "second", "ok"]


def test_cancelling_a_queued_run_keeps_its_message(gateway, model, chat, busy):
    second, third = gateway.send("second", chat), gateway.send("third", chat)
    gateway.cancel(third.run_id)
    model.holds[chat].set()
    assert [stream.finish().last["status"] for stream in (busy, second, third)] == ["completed"] * 2 + ["cancelled"]
    assert [message["content"] for message in gateway.messages(chat)[1:]] == ["one two", "second", "ok", "third"]


def test_on_busy_reject(gateway, chat, busy):
    response = gateway.http.post("/stream", json={"query": "second", "chat_id": chat, "on_busy": "reject"})
    assert (response.status_code, len(gateway.messages(chat))) == (409, 1)


def test_on_busy_interrupt(gateway, chat, busy):
    assert gateway.ask("second", chat, on_busy="interrupt").text == "ok"
    assert busy.finish().last["status"] == "cancelled"
    assert [message["content"] for message in gateway.messages(chat)[1:]] == ["one ", "second", "ok"]


def test_on_busy_steer_after_the_last_answer(gateway, model, chat, busy):
    second = gateway.send(script(say("steered")), chat, on_busy="steer")
    model.holds[chat].set()
    assert (second.run_id, second.finish().last["output"]) == (busy.run_id, "steered")
    assert [message["role"] for message in gateway.messages(chat)] == ["user", "assistant"] * 2


def test_on_busy_steer_between_tool_calls(gateway, chat, line):
    first = gateway.send(script(call(("t_read", {"line": line, "seconds": 1})), say("unsteered")), chat)
    eventually(lambda: gateway.effects(line))
    assert gateway.ask(script(say("steered")), chat, on_busy="steer").text == first.finish().text == "steered"
    assert [message["role"] for message in gateway.messages(chat)] == ["user", "assistant", "tool", "user", "assistant"]


@pytest.mark.parametrize("named", [True, False])
def test_a_retried_post_starts_one_run(gateway, chat, line, named):
    prompt, headers = script(call(("t_allowed", {"line": line}))), {"idempotency-key": unique()}
    with ThreadPoolExecutor(3) as pool:
        streams = list(pool.map(lambda _: gateway.ask(prompt, chat if named else None, headers=headers), range(4)))
    assert all(stream.events == streams[0].events for stream in streams)
    assert gateway.effects(line) == 1
    other = gateway.http.post("/stream", json={"query": "something else"}, headers=headers)
    assert (other.status_code, "Idempotency-Key" in other.json()["detail"]) == (422, True)


def test_files_reach_the_model(gateway, model, chat):
    notes = {"name": "notes.txt", "media_type": "text/plain", "data": base64.b64encode(b"the secret word").decode()}
    gateway.ask(prompt := unique(), chat, files=[{"name": "dot.png", "media_type": "image/png", "data": PIXEL}, notes])
    sent = str(model.requests_for(prompt)[0]["messages"])
    assert PIXEL in sent and "the secret word" in sent
    assert [file["name"] for file in gateway.messages(chat)[0]["files"]] == ["dot.png", "notes.txt"]


@pytest.mark.parametrize(
    ("body", "field"),
    [
        ({"query": None}, "query"),
        ({"query": "  "}, "query"),
        ({"on_busy": "later"}, "on_busy"),
        ({"chatid": "x"}, "chatid"),
        ({"chat_id": "a\nb"}, "chat_id"),
        ({"agent": "workr"}, "Did you mean 'worker'"),
        ({"files": [{"name": "a", "media_type": "image/png", "data": "!"}]}, "files.0"),
        ({"files": [{"name": "a", "media_type": "image/png", "data": "iVBORw0KGgo="}]}, "corrupt"),
        ({"files": [{"name": "a", "media_type": "png", "data": PIXEL}]}, "files.0"),
    ],
)
def test_bad_input_names_the_field_and_stores_nothing(gateway, chat, body, field):
    response = gateway.http.post("/stream", json={"query": "hi", "chat_id": chat} | body)
    assert response.status_code in (404, 422)
    assert field in response.json()["detail"] and response.json()["code"]
    assert gateway.http.get(f"/chats/{chat}").status_code == 404


def test_nul_and_lone_surrogates_break_nothing(gateway, chat):
    assert gateway.ask(script(call(("t_garbled", {})), say("x\0y\ud83d z")), chat).last["status"] == "completed"
    assert gateway.ask("a\0b\ud800\u2028c", chat).last["status"] == "completed"
    stored = [message["content"] for message in gateway.messages(chat)]
    assert stored[2:5] == ["a\0b\ufffd", "x\0y\ufffd z", "ab\ufffd\u2028c"]
