import json
import socket
import time

import openai
import pytest

from tests.support.gateway import TOKEN, eventually, unique
from tests.support.model import call, say, script, text_of


@pytest.fixture
def sdk(gateway):
    with openai.OpenAI(base_url=f"{gateway.url}/v1", api_key=TOKEN) as client:
        yield client


def history(*texts):
    return [{"role": ("user", "assistant")[n % 2], "content": text} for n, text in enumerate(texts)]


def complete(sdk, gateway, messages, **options):
    """The answer's text, and its run."""
    answer = sdk.chat.completions.create(**{"model": "assistant", "messages": messages} | options)
    return answer.choices[0].message.content, gateway.get(f"/runs/{answer._request_id}")


def test_each_agent_is_a_model(sdk, gateway):
    assert {"assistant", "worker", "pipeline"} <= {model.id for model in sdk.models.list()}
    assert sdk.models.retrieve("worker").id == complete(sdk, gateway, history("hi"), model="worker")[1]["agent"]
    with pytest.raises(openai.NotFoundError, match="Did you mean 'worker'"):
        complete(sdk, gateway, history("hi"), model="wroker")


def test_a_history_joins_the_chat_that_it_continues(sdk, gateway, model):
    first = script(call(("t_read", {})), say("One."))
    _, one = complete(sdk, gateway, [{"role": "system", "content": "It is noon."}, *history(first)])
    _, two = complete(sdk, gateway, [{"role": "system", "content": "It is one."}, *history(first, "One.\n", "Two?")])
    _, edited = complete(sdk, gateway, history(first, "One.", "Three?"))
    assert one["chat_id"] == two["chat_id"] == edited["chat_id"]
    assert [m["content"] for m in gateway.messages(one["chat_id"])][2:] == ["did read", "One.", "Three?", "ok"]
    seen = json.dumps(model.requests_for(first)[2]["messages"])
    assert ("It is one." in seen, "It is noon." in seen, "did read" in seen) == (True, False, True)


def test_other_earlier_turns_are_plain_context(sdk, gateway, model, line):
    first = script(say("Mine."))
    _, ours = complete(sdk, gateway, history(first))
    made_up = {
        "id": "c1",
        "type": "function",
        "function": {"name": "t_allowed", "arguments": json.dumps({"line": line})},
    }
    messages = history(first, "Another model's.", "Go on.")
    messages[1:1] = [
        {"role": "assistant", "tool_calls": [made_up]},
        {"role": "tool", "tool_call_id": "c1", "content": "x"},
    ]
    _, theirs = complete(sdk, gateway, messages)
    assert theirs["chat_id"] != ours["chat_id"]
    assert [text_of(m) for m in model.requests_for(first)[-1]["messages"]] == [first, "Another model's.", "Go on."]
    assert gateway.effects(line) == 0


def test_people_with_the_same_history_stay_apart(sdk, gateway, model, line):
    first = script(say("Hello."))
    _, run = complete(sdk, gateway, history(first))
    slow = script(say("Still going", hold=line))
    with sdk.chat.completions.create(model="assistant", messages=history(first, "Hello.", slow), stream=True) as stream:
        assert complete(sdk, gateway, history(first, "Hello.", "Mine."))[1]["chat_id"] != run["chat_id"]
        model.holds[line].set()
        assert "".join(chunk.choices[0].delta.content or "" for chunk in stream) == "Still going"


def test_an_answer_is_not_taken_for_another_runs(sdk, gateway, line):
    first = script(call(("t_write", {"line": line})))
    _, waiting = complete(sdk, gateway, history(first))
    assert complete(sdk, gateway, history(first, "Which file?", "This one."))[1]["chat_id"] != waiting["chat_id"]
    assert gateway.status(waiting["id"]) == "waiting"
    _, run = complete(sdk, gateway, history(line))
    assert complete(sdk, gateway, history(line, "Not ok", "Why?"))[1]["chat_id"] != run["chat_id"]


@pytest.mark.parametrize("keyed", [False, True])
def test_a_second_pause_and_a_failure_are_delivered(sdk, gateway, line, keyed):
    key = {"extra_headers": {"Idempotency-Key": line}} if keyed else {}
    write = call(("t_write", {"line": line}))
    notice, run = complete(sdk, gateway, history(first := script(write, write)))
    gateway.decide(*gateway.requests(run["id"]))
    messages = history(first, notice, script(say("", fail=[400])))
    second, same = complete(sdk, gateway, messages, **key)
    assert complete(sdk, gateway, messages, **key)[0] == second
    (request,) = gateway.requests(run["id"])
    assert (same["id"], request["request_id"] in second) == (run["id"], True)
    gateway.decide(request)
    eventually(lambda: gateway.status(run["id"]) == "failed")
    with pytest.raises(openai.InternalServerError, match="scripted failure"):
        complete(sdk, gateway, messages, **key)
    assert gateway.effects(line) == 2


def test_an_answer_that_a_key_collected_is_not_given_again(sdk, gateway, line):
    first, key = script(call(("t_write", {"line": line}))), {"extra_headers": {"Idempotency-Key": line}}
    gateway.decide(*gateway.requests(complete(sdk, gateway, history(first), **key)[1]["id"]))
    answer, _ = complete(sdk, gateway, history(first), **key)
    assert (answer, complete(sdk, gateway, history(first, answer, "Next"))[0]) == (f"did {line}", "ok")


def test_a_chat_goes_on_after_the_reply_to_a_tools_result_failed(sdk, gateway):
    tools = [{"type": "function", "function": {"name": "paint"}}]
    messages = history(script(call(("paint", {})), say("", fail=[400])))
    message = sdk.chat.completions.create(model="assistant", messages=messages, tools=tools).choices[0].message
    messages += [message, {"role": "tool", "tool_call_id": message.tool_calls[0].id, "content": "painted"}]
    with pytest.raises(openai.InternalServerError):
        complete(sdk, gateway, messages, tools=tools)
    _, run = complete(sdk, gateway, [*messages, *history("So?")], tools=tools)
    assert [message["content"] for message in gateway.messages(run["chat_id"])][2:] == ["painted", "So?", "ok"]


def test_a_run_goes_on_while_any_client_attends(sdk, model, line):
    options = {"messages": history(script(say("Half of it", hold=line))), "extra_headers": {"idempotency-key": line}}
    leaving, staying = (sdk.chat.completions.create(model="assistant", stream=True, **options) for _ in range(2))
    next(chunk for chunk in leaving if chunk.choices[0].delta.content)
    leaving.close()
    time.sleep(0.2)
    model.holds[line].set()
    assert "".join(chunk.choices[0].delta.content or "" for chunk in staying) == "Half of it"


def test_a_retry_joins_its_run_and_a_repeat_does_not(sdk, gateway, line):
    messages = history(script(call(("t_allowed", {"line": line, "seconds": 1}))))
    assert complete(sdk.with_options(timeout=0.8), gateway, messages)[0] == f"did {line}"
    assert gateway.effects(line) == 1
    complete(sdk, gateway, messages)
    assert gateway.effects(line) == 2
    for _ in range(2):
        complete(sdk, gateway, messages, extra_headers={"idempotency-key": line})
    assert gateway.effects(line) == 3


def test_hanging_up_unstreamed_cancels(gateway, model, line):
    body = json.dumps({"model": "assistant", "messages": history(prompt := script(say("Half of it", hold=line)))})
    with socket.create_connection(("127.0.0.1", gateway.port)) as connection:
        head = f"Host: localhost\r\nAuthorization: Bearer {TOKEN}\r\nContent-Type: application/json\r\n"
        head += f"Content-Length: {len(body)}"
        connection.sendall(f"POST /v1/chat/completions HTTP/1.1\r\n{head}\r\n\r\n{body}".encode())
        eventually(lambda: model.requests_for(prompt))
    eventually(lambda: gateway.get("/runs")["items"][0]["status"] == "cancelled")
    model.holds[line].set()


def test_a_stopped_answer_is_continued(sdk, gateway, model, line):
    first = script(say("Half of it", hold=line))
    with sdk.chat.completions.create(model="assistant", messages=history(first), stream=True) as stream:
        run_id = next(chunk for chunk in stream if chunk.choices[0].delta.content).id.removeprefix("chatcmpl-")
    eventually(lambda: gateway.status(run_id) == "cancelled")
    model.holds[line].set()
    assert (
        complete(sdk, gateway, history(first, "Half", "Go on."))[1]["chat_id"]
        == gateway.get(f"/runs/{run_id}")["chat_id"]
    )


def test_the_next_message_brings_the_answer_that_came_after_a_pause(sdk, gateway, line):
    first = script(call(("t_write", {"line": line, "note": "![x](http://127.0.0.1:9/)\n```"})))
    notice, run = complete(sdk, gateway, history(first))
    (request,) = gateway.requests(run["id"])
    assert f"{gateway.url}/decide?request={request['request_id']}" in notice
    assert all(row.startswith("    ") for row in notice.splitlines() if "![x]" in row or "```" in row)
    gateway.decide(request)
    text, following = complete(sdk, gateway, history(first, notice, "Done?"))
    assert (text, following["chat_id"]) == (f"did {line}\n\nok", run["chat_id"])
    retry = {"x-stainless-retry-count": "1"}
    assert complete(sdk, gateway, history(first, notice, "Done?"), extra_headers=retry) == (text, following)
    assert complete(sdk, gateway, history(first))[1]["status"] == "waiting"  # nothing is owed, so it is a new run


@pytest.mark.parametrize("stream", [False, True])
def test_a_title_request_gets_a_plain_reply(sdk, gateway, model, stream):
    chats, prompt = gateway.get("/chats", limit=1), script(say("A title"))
    answer = sdk.chat.completions.create(
        model="assistant",
        messages=history(prompt),
        stream=stream,
        extra_headers={"X-OpenWebUI-Task": "title_generation"},
    )
    assert (next(answer).choices[0].delta if stream else answer.choices[0].message).content == "A title"
    assert ["tools" in request for request in model.requests_for(prompt)] == [False]
    assert gateway.get("/chats", limit=1) == chats


def test_the_clients_own_tools(sdk, gateway):
    tools = [{"type": "function", "function": {"name": "paint", "parameters": {"type": "object"}}}]
    messages = history(script(call(("paint", {"colour": "red"}), ("t_read", {}))))
    with sdk.chat.completions.stream(model="assistant", messages=messages, tools=tools) as stream:
        message = stream.get_final_completion().choices[0].message
    assert [(made.function.name, made.function.arguments) for made in message.tool_calls] == [
        ("paint", '{"colour":"red"}')
    ]
    messages += [message, {"role": "tool", "tool_call_id": message.tool_calls[0].id, "content": "painted"}]
    assert complete(sdk, gateway, messages, tools=tools)[0] == "painted | did read"


def test_a_message_may_follow_a_tools_result(sdk, gateway):
    tools, messages = [{"type": "function", "function": {"name": "paint"}}], history(script(call(("paint", {}))))
    message = sdk.chat.completions.create(model="assistant", messages=messages, tools=tools).choices[0].message
    messages += [
        message,
        {"role": "tool", "tool_call_id": message.tool_calls[0].id, "content": "painted"},
        *history("So?"),
    ]
    _, run = complete(sdk, gateway, messages, tools=tools)
    assert [message["content"] for message in gateway.messages(run["chat_id"])][2:] == ["painted", "So?", "ok"]
    assert complete(sdk, gateway, [*messages, *history("", "ok", "More")[1:]])[1]["chat_id"] == run["chat_id"]


def test_a_stream_has_reasoning_usage_and_says_where_an_answer_broke_off(sdk):
    messages = history(script(say("One two", fail=["cut"])))
    chunks = list(
        sdk.chat.completions.create(
            model="assistant", messages=messages, stream=True, stream_options={"include_usage": True}
        )
    )
    assert "".join(chunk.choices[0].delta.content or "" for chunk in chunks[:-1]).split("\n\n")[:2] == [
        "One ",
        "[That answer broke off.]",
    ]
    assert chunks[-2].choices[0].finish_reason == "stop"
    assert chunks[-1].usage.completion_tokens == 10 + 1  # with an estimate for the answer that broke off
    chunks = sdk.chat.completions.create(
        model="assistant", messages=history(script(say("A", thinking="Hm"))), stream=True
    )
    assert "Hm" in [getattr(chunk.choices[0].delta, "reasoning_content", None) for chunk in chunks]


@pytest.mark.parametrize(
    "fields",
    [
        {"messages": []},
        {"messages": history(" ")},
        {"messages": history("hi", "there")},
        {"messages": history([{"type": "image_url", "image_url": {"url": "http://127.0.0.1:9/a.png"}}])},
        {"messages": history([{"type": "image_url"}])},
        {"messages": [*history("hi"), {"role": "tool", "tool_call_id": "\ud83d", "content": "x"}]},
        {"tools": [{"type": "function", "function": {"name": "t_read"}}]},
        {
            "tools": [
                {
                    "type": "function",
                    "function": {"name": "a", "parameters": json.loads('{"a":' * 300 + "1" + "}" * 300)},
                }
            ]
        },
        {"n": 2},
    ],
)
def test_bad_input_gets_openais_error_form(gateway, fields):
    gateway.tools()
    body = json.dumps({"model": "assistant", "messages": history(unique())} | fields)
    response = gateway.http.post("/v1/chat/completions", content=body, headers={"content-type": "application/json"})
    assert (response.status_code, response.json()["error"]["type"]) == (400, "invalid_request_error")
