"""Providers' streams: the tuned OpenAI path against the stock one, and the other protocols through the gateway."""

import asyncio
import json
import random
import ssl
import time
from contextlib import AsyncExitStack
from itertools import pairwise
from types import SimpleNamespace

import pytest
import trustme
from pydantic_ai import ModelRequest, ToolDefinition
from pydantic_ai.exceptions import ModelAPIError
from pydantic_ai.models import ModelRequestParameters
from pydantic_ai.models.openai import OpenAIChatModel
from pydantic_ai.providers.openai import OpenAIProvider

from app.agents.relay import Relay, Relayed
from app.agents.tuning.openai import tuned
from tests.support.gateway import API_KEY
from tests.support.model import Model, chunk, say, script

TOOLS = ModelRequestParameters(function_tools=[ToolDefinition(name="f"), ToolDefinition(name="g")])
USAGE = {"prompt_tokens": 7, "completion_tokens": 3, "total_tokens": 10}


def words(field, *texts):
    return [chunk({field: text}) for text in texts]


def piece(arguments=None, name=None, **fields):
    function = {key: value for key, value in {"name": name, "arguments": arguments}.items() if value is not None}
    return chunk({"tool_calls": [{"function": function, **fields}]})


def frames(chunks, finish="stop", end="\n"):
    whole = [*chunks, chunk({}, finish), chunk(usage=USAGE)] if finish else chunks
    return [f"data: {json.dumps(each)}{end}{end}" for each in whole] + [f"data: [DONE]{end}{end}"] * bool(finish)


def respond(model, raw, way):
    """The response, the deltas that a client would get, and the request that was sent."""

    async def ask():
        async with AsyncExitStack() as clients:
            provider = await clients.enter_async_context(OpenAIProvider(f"{model.url}/v1", API_KEY))
            chosen = OpenAIChatModel("scripted", provider=provider)
            chosen = chosen if way == "stock" else tuned(chosen, clients, ours=way == "direct")
            settings = {"temperature": 0.5, "extra_body": {"top_k": 3}}
            return await Relayed(chosen, Relay(SimpleNamespace(emit=sent.append))).request([asked], settings, TOOLS)

    sent, asked = [], ModelRequest.user_text_prompt("hi")
    model.canned["/v1/chat/completions"] = [raw]
    try:
        return asyncio.run(ask()), sent, model.requests[-1]
    finally:
        model.canned.clear()


def gist(response):
    made = [(part.tool_name, part.args_as_dict(), part.provider_details) for part in response.tool_calls]
    return (
        [part.part_kind for part in response.parts],
        response.text,
        response.thinking,
        made,
        response.usage.total_tokens,
    )


SIGNED = {"extra_content": {"google": {"thought_signature": "c2ln"}}}
QUIRKS = {
    "plain": frames([chunk({"role": "assistant", "content": ""}), *words("content", "a ", "b ", "c")]),
    "crlf and comments": [": hello\r\n\r\n", *frames(words("content", "a ", "b"), end="\r\n")],
    "reasoning": frames([*words("reasoning", "x ", "y"), *words("content", "a ", "b")]),
    "reasoning_content": frames([*words("reasoning_content", "x ", "y"), *words("content", "a ", "b")]),
    "think tags": frames(words("content", "<think>", "x ", "y", "</think>", "a ", "b")),
    "split think tags": frames(words("content", "<th", "ink>x", " y", "</", "thi", "nk>a", " < b", " c")),
    "text then calls": frames([*words("content", "a ", "b"), piece("", "f", index=0, id="1"), piece("{}", index=0)]),
    "no id": frames([piece('{"a"', "f", index=0), piece(":1}", index=0), piece("{}", "g", index=1)]),
    "no index": frames([piece('{"a"', "f", id="1"), piece(":1}"), piece("{}", "g", id="2")]),
    "neither": frames([piece('{"a"', "f"), piece(":1}"), piece("{}", "f")]),
    "from index 1": frames(
        [piece("{", "f", index=1, id="1"), piece("{", "g", index=2, id="2"), piece("}", index=1), piece("}", index=2)]
    ),
    "signature": frames([piece("{}", "f", index=0, id="1", **SIGNED)], "tool_calls"),
    "unknown finish": frames(words("content", "a"), "eos"),
}


@pytest.mark.parametrize("quirk", QUIRKS)
def test_the_tuned_model_gives_what_the_stock_one_does(model, quirk):
    seed, text = random.Random(quirk), "".join(QUIRKS[quirk])
    stock, _, request = respond(model, QUIRKS[quirk], "stock")
    for way in ("direct", "sdk") * 2:
        cuts = [0, *sorted(seed.sample(range(1, len(text)), 12)), len(text)]
        response, sent, ours = respond(model, trickle(text[a:b] for a, b in pairwise(cuts)), way)
        assert (gist(response), ours) == (gist(stock), request)
        for kind, whole in {"text_delta": response.text, "thinking_delta": response.thinking}.items():
            assert "".join(delta.text for delta in sent if delta.type == kind) == (whole or "")


def trickle(pieces):
    for each in pieces:
        time.sleep(0.002)
        yield each


def test_quirks_that_the_stock_model_gets_wrong(model):
    running_total = [each | {"usage": USAGE} for each in words("content", "a", "b")]
    assert respond(model, frames(running_total), "direct")[0].usage.total_tokens == 10
    one_index = [
        piece('{"a":1}', "f", index=0, id="1"),
        piece("{", "g", index=0, id="2"),
        piece("}", "g", index=0, id="2"),
    ]
    assert gist(respond(model, frames(one_index), "direct")[0])[3] == [("f", {"a": 1}, None), ("g", {}, None)]


@pytest.mark.parametrize("way", ["direct", "sdk"])
@pytest.mark.parametrize(
    "ending", ["", 'data: {"choi', "data: {nonsense}\n\n", 'data: {"error": {"message": "overloaded"}}\n\n']
)
def test_a_broken_stream_is_never_a_success(model, way, ending):
    with pytest.raises(ModelAPIError):
        respond(model, [*frames(words("content", "a", "b"), None), *filter(None, [ending])], way)


def named(*events):
    return [f"event: {event['type']}\ndata: {json.dumps(event)}\n\n" for event in events]


def anthropic(block, delta, reason):
    usage = {"input_tokens": 5, "output_tokens": 1}
    message = {"id": "m", "type": "message", "role": "assistant", "model": "claude", "content": [], "usage": usage}
    return named(
        {"type": "message_start", "message": message},
        {"type": "content_block_start", "index": 0, "content_block": block},
        {"type": "content_block_delta", "index": 0, "delta": delta},
        {"type": "content_block_stop", "index": 0},
        {"type": "message_delta", "delta": {"stop_reason": reason}, "usage": usage},
        {"type": "message_stop"},
    )


def google(part):
    candidates = [
        {"content": {"role": "model", "parts": [part]}},
        {"content": {"role": "model", "parts": []}, "finishReason": "STOP"},
    ]
    return [
        f"data: {json.dumps({'candidates': [candidate], 'modelVersion': 'gemini'})}\n\n" for candidate in candidates
    ]


def responses(item, delta):
    response = {"id": "r", "object": "response", "created_at": 1, "model": "gpt", "output": [], "status": "in_progress"}
    return named(
        {"type": "response.created", "response": response},
        {"type": "response.output_item.added", "output_index": 0, "item": {"id": "i", **item}},
        {"item_id": "i", "output_index": 0, "content_index": 0, **delta},
        {"type": "response.completed", "response": response | {"status": "completed"}},
    )


PROVIDERS = {
    "anthropic:claude-sonnet-5-6": (
        "/v1/messages",
        anthropic(
            {"type": "tool_use", "id": "t", "name": "t_read", "input": {}},
            {"type": "input_json_delta", "partial_json": "{}"},
            "tool_use",
        ),
        anthropic({"type": "text", "text": ""}, {"type": "text_delta", "text": "Hello"}, "end_turn"),
        3,
    ),
    "google:gemini-3.8-flash": (
        "/v1beta/models/gemini-3.8-flash:streamGenerateContent",
        google({"functionCall": {"name": "t_read", "args": {}}}),
        google({"text": "Hello"}),
        1,
    ),
    "openai:gpt-6.2-sol": (
        "/v1/responses",
        responses(
            {"type": "function_call", "call_id": "t", "name": "t_read", "arguments": ""},
            {"type": "response.function_call_arguments.delta", "delta": "{}"},
        ),
        responses(
            {"type": "message", "role": "assistant", "content": []},
            {"type": "response.output_text.delta", "delta": "Hello"},
        ),
        3,
    ),
    "ollama:llama3": (
        "/ollama/chat/completions",
        frames([piece("{}", "t_read", index=0, id="1")]),
        frames(words("content", "Hello")),
        1,
    ),
}


def test_each_provider_calls_a_tool_and_recovers_from_a_cut_off_answer(launch, model):
    env = {"ANTHROPIC_API_KEY": API_KEY, "ANTHROPIC_BASE_URL": model.url, "OLLAMA_BASE_URL": f"{model.url}/ollama"}
    env |= {"GOOGLE_API_KEY": API_KEY, "GOOGLE_GEMINI_BASE_URL": model.url}
    gateway = launch({"agents": {name.partition(":")[0]: {"model": name} for name in PROVIDERS}}, env=env)
    for name, (path, calling, answering, cut) in PROVIDERS.items():
        model.canned[path] = [calling, answering[:cut], answering]
        stream = gateway.ask("hi", agent=name.partition(":")[0])
        assert (stream.last["error"], stream.last["output"], model.canned.pop(path)) == (None, "Hello", []), name
        assert len(stream.of("message_dropped")) == 1 and "did read" in str(model.requests[-1]), name


@pytest.mark.parametrize("secure", [True, False])
def test_a_steady_answer_is_whole_though_the_server_hangs_up_at_its_end(launch, tmp_path, secure):
    authority, tls = trustme.CA(), ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    authority.issue_cert("127.0.0.1").configure_cert(tls)
    authority.cert_pem.write_to_path(tmp_path / "ca.pem")
    provider, text = Model(tls if secure else None), "word " * 30
    gateway = launch(env={"OPENAI_BASE_URL": f"{provider.url}/v1", "SSL_CERT_FILE": str(tmp_path / "ca.pem")})
    stream = gateway.ask(script(say(text, pace=0.01, hang_up=True)))
    provider.shutdown()
    assert (stream.text, stream.last["output"], len(provider.requests)) == (text, text, 1)
