"""Seeded random use of the protocols."""

import asyncio
import json
import random

import httpx2
import pytest

from app.core.encoding import well_formed, well_formed_json
from tests.support.clients import HEADERS
from tests.support.gateway import unique
from tests.support.model import call, script
from tests.support.stdio_server import PIXEL

pytestmark = pytest.mark.anyio

ODD = [None, True, -1, 2**70, 1.5, "", " ", "\0", "\ud83d", "x" * 300, "../a/b", [], {}, [None], {"type": "x"}]
URL = f"data:image/png;base64,{PIXEL}"
V1 = {"a2a-version": "1.0"}
STATELESS = {"io.modelcontextprotocol/protocolVersion": "2026-07-28", "io.modelcontextprotocol/clientCapabilities": {}}


def rpc(method, params):
    return {"jsonrpc": "2.0", "id": 1, "method": method, "params": params}


def stateless(method, name, **params):
    headers = {"mcp-protocol-version": "2026-07-28", "mcp-method": method, "mcp-name": name}
    return "/mcp", headers, rpc(method, {"name": name, "_meta": STATELESS, **params})


def valid_requests():
    ids = {"messageId": unique(), "contextId": unique(), "taskId": "", "metadata": {"agent": "worker"}}
    parts = [{"text": "hi"}, {"raw": PIXEL, "mediaType": "image/png", "filename": "a.png"}, {"data": {"n": 1}}]
    send = {"message": {**ids, "role": "ROLE_USER", "parts": parts}, "configuration": {"historyLength": 1}}
    old_parts = [{"kind": "text", "text": "hi"}, {"kind": "file", "file": {"bytes": PIXEL, "mimeType": "image/png"}}]
    old_rest = {"message": {**ids, "role": "ROLE_USER", "content": [{"text": "hi"}, {"data": {"data": {"n": 1}}}]}}
    listing = {"contextId": "c", "pageSize": 1, "pageToken": "", "statusTimestampAfter": "2027-01-01T00:00:00Z"}
    content = [{"type": "text", "text": "hi"}, {"type": "image_url", "image_url": {"url": URL}}]
    said = [("system", "Be brief."), ("user", "hi"), ("assistant", "ok"), ("user", content)]
    tools = [{"type": "function", "function": {"name": "paint", "description": "Paints.", "parameters": {}}}]
    completion = {"model": "worker", "user": "u", "tools": tools, "response_format": {"type": "json_object"}}
    shown = [{"type": "text", "text": "hi"}, {"type": "file", "mediaType": "image/png", "url": URL, "filename": "a"}]
    return [
        ("/v1/chat/completions", {}, completion | {"messages": [{"role": r, "content": c} for r, c in said]}),
        ("/api/chat", {}, {"id": unique(), "messages": [{"id": "m", "role": "user", "parts": shown}]}),
        ("/a2a", V1, rpc("SendMessage", send)),
        ("/a2a", V1, rpc("ListTasks", listing)),
        ("/a2a/message:stream", V1, send),
        ("/a2a", {}, rpc("message/send", {"message": {**ids, "role": "user", "parts": old_parts}})),
        ("/a2a", {}, rpc("tasks/get", {"id": "x", "historyLength": 1})),
        ("/a2a/v1/message:send", {}, old_rest),
        stateless("tools/call", "worker", arguments={"query": "hi", "chat_id": unique()}, requestState=""),
        stateless("tools/call", "t_read", arguments={"n": 1}, inputResponses={"a": {"action": "accept"}}),
        ("/acp", {}, rpc("initialize", {"protocolVersion": 1, "clientCapabilities": {"elicitation": {"form": {}}}})),
    ]


def places(value):
    for key in value if isinstance(value, dict) else range(len(value)) if isinstance(value, list) else ():
        yield value, key
        yield from places(value[key])


@pytest.mark.parametrize("seed", range(2))
def test_a_spoilt_request_is_answered_or_refused_but_breaks_nothing(gateway, seed):
    rng, faults = random.Random(seed), []
    with httpx2.Client(
        base_url=gateway.url, headers=HEADERS | {"content-type": "application/json"}, trust_env=False, timeout=30
    ) as http:
        for _ in range(200):
            path, headers, body = rng.choice(valid_requests())
            parent, key = rng.choice(list(places(body := json.loads(json.dumps(body)))))
            parent[key] = rng.choice(ODD)
            response = http.post(path, content=json.dumps(body), headers=headers)
            if response.status_code >= 500 or any(sign in response.text for sign in ("-32603", "internal_error")):
                faults.append((path, body.get("method"), key, ascii(parent[key])[:20], response.text[:150]))
    assert faults == []


@pytest.mark.parametrize("seed", range(3))
async def test_a_race_of_decisions_has_one_winner(connect, gateway, seed):
    rng, kinds = random.Random(seed), ["stream", "acp", "a2a", "a2a-0.3", "mcp", "mcp-handshake"]
    for _ in range(3):
        stream = gateway.send(script(call(("t_write", {"line": (line := unique())}))))
        request = stream.until("approval_required")
        rivals = [await connect(kind, gateway) for kind in rng.sample(kinds, 4)]
        for rival in rivals:
            await rival.adopt(request)
        for rival in rivals:
            rival.begin(rival._decide(rng.random() < 0.6, None))
            await asyncio.sleep(rng.choice([0, 0, 0.003]))
        await asyncio.to_thread(stream.finish)
        (resolved,) = stream.of("approval_resolved")
        assert (stream.last["status"], gateway.effects(line)) == ("completed", resolved["decision"] == "approve")


def test_only_lone_surrogates_are_mended():
    rng = random.Random(0)
    for _ in range(2000):
        text = "".join(rng.choices(["\ud83d", "\ude00", "\\", "ud83d", "é", '"'], k=5))
        assert json.loads(well_formed_json(json.dumps(text).encode())) == well_formed(text)
