"""Every route and protocol method, from the app's own tables: closed without a token, and blind to other owners."""

import asyncio
import inspect
import json
import re
from types import SimpleNamespace

import acp
import pytest
from a2a import types as a2a
from a2a.server.request_handlers import RequestHandler
from a2a.utils.errors import A2AError
from fastapi.routing import iter_route_contexts
from mcp.shared.exceptions import MCPError
from starlette.routing import Mount, WebSocketRoute
from websockets.exceptions import InvalidStatus
from websockets.sync.client import connect as open_socket

from app.core.settings import Settings
from app.main import create_app
from app.protocols.acp.agent import Agent
from app.protocols.mcp.handlers import Handlers
from tests.support.gateway import TOKEN, unique
from tests.support.model import call, script

pytestmark = pytest.mark.anyio

MARK = "Zanzibar"
OPEN, PROTOCOL = "open", "protocol"
OWN = "takes none of another's ids, or takes one as the name of something of the caller's own"
BY_ID = "is not found with another's id"
ADMIN, OPERATOR = "needs an admin", "needs an admin of the default tenant"
SAID = [{"id": "m", "role": "user", "content": "What did I say?"}]
RESUME = [{"interruptId": "{request_id}", "status": "resolved", "payload": {"approved": True}}]
PARTS = [{"id": "m", "role": "user", "parts": [{"type": "text", "text": "Hi"}]}]

ROUTES = {
    **dict.fromkeys(["GET /", "GET /decide", "GET /docs", "GET /openapi.json", "GET /health", "GET /ready"], (OPEN,)),
    **dict.fromkeys(["* /console", "* /docs/assets", "* /.well-known/agent-card.json"], (OPEN,)),
    "GET /oauth/callback": (OPEN,),
    "POST /oauth/callback": (OWN,),
    "PUT /api/credentials/{server}": (OWN, {"secret": "0123456789"}),
    **dict.fromkeys(["DELETE /api/credentials/{server}", "POST /api/credentials/{server}/sign-in"], (OWN,)),
    **dict.fromkeys(["* /acp", "* /acp/", "WS /acp", "WS /acp/", "* /mcp", "* /mcp/"], (PROTOCOL,)),
    **dict.fromkeys(["* /a2a", "* /a2a/{operation}"], (PROTOCOL,)),
    "* /api/chat": (OWN, {"id": "{chat_id}", "messages": PARTS, "trigger": "submit-message"}),
    "* /api/chat/{id}/stream": (OWN, None, "{chat_id}"),
    "POST /ag-ui": (OWN, {"threadId": "{chat_id}", "runId": "r", "messages": SAID, "resume": RESUME}),
    "POST /stream": (OWN, {"query": "What did I say?", "chat_id": "{chat_id}"}),
    "POST /v1/chat/completions": (OWN, {"model": "assistant", "messages": [{"role": "user", "content": "Hi"}]}),
    "POST /api/trials": (OWN, {"input": "Hi"}),
    "POST /api/markdown": (OWN, {"texts": ["Hi"]}),
    "POST /api/speech": (BY_ID, {"run_id": "{run_id}"}),
    "POST /api/approve": (BY_ID, {"request_id": "{request_id}", "decision": "approve"}),
    "POST /api/documents": (OWN, {}),
    "POST /api/memories": (BY_ID, {"text": "New.", "replaces": "{memory}"}),
    "POST /api/schedules": (OWN, {"name": "n", "cron": "@yearly", "query": "Hi"}),
    "POST /api/session": (OWN, {}),
    "POST /runs/{run_id}/feedback": (BY_ID, {"rating": "bad"}),
    "PATCH /chats/{chat_id}": (BY_ID, {"title": "Mine"}),
    "PATCH /api/memories/{id}": (BY_ID, {"text": "Mine."}, "{memory}"),
    "PATCH /api/schedules/{id}": (BY_ID, {"paused": True}, "{schedule}"),
    **dict.fromkeys(["GET /api/memories/{id}", "DELETE /api/memories/{id}"], (BY_ID, None, "{memory}")),
    **dict.fromkeys(["GET /api/documents/{id}", "DELETE /api/documents/{id}"], (BY_ID, None, "{document}")),
    **dict.fromkeys(["GET /api/schedules/{id}/history", "DELETE /api/schedules/{id}"], (BY_ID, None, "{schedule}")),
    "DELETE /api/collections/{name}": (BY_ID, None, "{collection}"),
    "DELETE /api/code/repositories/{name}": (BY_ID, None, "{collection}"),
    "GET /api/graph/node": (BY_ID,),
    **dict.fromkeys([f"GET /runs/{{run_id}}{part}" for part in ("", "/events", "/mermaid", "/steps")], (BY_ID,)),
    **dict.fromkeys(["POST /runs/{run_id}/cancel", "GET /chats/{chat_id}", "DELETE /chats/{chat_id}"], (BY_ID,)),
    **dict.fromkeys(["GET /api/approvals/{request_id}", "DELETE /api/grants/{grant_id}"], (BY_ID,)),
    "GET /api/owners/{owner}": (BY_ID,),
    **dict.fromkeys(
        ["GET /v1/models/{name}", "GET /api/agents/{name}/mermaid"],
        (OWN, None, "assistant"),
    ),
    **dict.fromkeys(["GET /runs", "GET /chats", "GET /v1/models", "GET /mcp/tools", "DELETE /api/session"], (OWN,)),
    **{
        f"GET /api/{listed}": (OWN,)
        for listed in (
            *("approvals", "grants", "changes", "documents", "collections", "search", "memories", "agents"),
            *("session", "usage", "schedules", "credentials"),
            *("graph/nodes", "graph/runs", "graph/entity", "graph/specialists"),
            *("code/repositories", "code/symbols", "code/callers", "code/affected"),
        )
    },
    **dict.fromkeys(["GET /api/keys", "POST /api/keys"], (ADMIN,)),
    "DELETE /api/keys/{id}": (ADMIN, None, "{key}"),
    "GET /api/agents/{name}/failures": (ADMIN, None, "assistant"),
    "DELETE /api/owners/{owner}": (ADMIN,),
    **dict.fromkeys(["GET /mcp/config", "POST /mcp/reload", "POST /api/code/repositories"], (OPERATOR,)),
    **dict.fromkeys(["GET /api/audit", "GET /api/audit/verify", "GET /api/backup", "GET /metrics"], (OPERATOR,)),
}


@pytest.fixture(scope="module")
def team(launch_once):
    return launch_once({"tenants": {"acme": {}}})


@pytest.fixture(scope="module")
def victim(team):
    """An owner with one of everything, and its ids."""
    owner, chat = team.member(), unique()
    stream = owner.send(script(call(("t_write", {"line": MARK})), call(("t_crash", {"line": MARK}))), unique())
    owner.decide(stream.until("approval_required"), remember={"scope": "chat"})
    owner.cancel(stream.run_id)
    request = owner.send(script(call(("t_write", {"line": f"{MARK} again"}))), chat).until("approval_required")
    owner.ids = {
        "chat_id": chat,
        "run_id": request["run_id"],
        "request_id": request["request_id"],
        "grant_id": owner.get("/api/grants")["items"][0]["id"],
        "document": owner.add({f"{MARK}.txt": f"Islands such as {MARK}."}, collection=(name := unique()))[0]["id"],
        "collection": name,
        "memory": owner.post("/api/memories", text=f"I like islands such as {MARK}.")["id"],
        "schedule": owner.post("/api/schedules", name=MARK, cron="@yearly", query=MARK)["id"],
        "owner": owner.owner,
        "key": owner.key_id,
    }
    before = possessions(owner)
    yield owner
    assert possessions(owner) == before
    assert not team.effects(f"{MARK} again")


def possessions(owner):
    paths = [f"/api/{name}" for name in ("approvals", "grants", "documents", "memories", "schedules")]
    return [owner.get(path) for path in (*paths, f"/chats/{owner.ids['chat_id']}")]


def served(tmp_path):
    for route in iter_route_contexts(create_app(Settings(data_dir=tmp_path, token=TOKEN)).routes):
        kind = route.original_route
        methods = ["WS"] if isinstance(kind, WebSocketRoute) else None if isinstance(kind, Mount) else route.methods
        yield from (f"{method} {route.path.replace(':path', '')}" for method in methods or "*" if method != "HEAD")


def visit(caller, route, ids):
    """The status, and as much of the body as comes at once."""
    (method, path), (_, body, parameter) = route.split(), (*ROUTES[route], None, None)[:3]
    method = method.replace("*", "GET" if path.endswith("stream") else "POST")
    path = re.sub(r"\{(id|name|operation|server)\}", parameter or "x", path)
    path, body = (re.sub(r"\{(\w+)\}", lambda name: ids[name[1]], text) for text in (path, json.dumps(body)))
    query = {"q": "islands", "name": "islands", "kind": "entity", "id": f"memory:{ids['memory']}"}
    query = query if "graph" in path or "code" in path else {"q": "islands"} if "search" in path else {}
    options = {"content": body, "headers": {"content-type": "application/json"}} if body != "null" else {}
    with caller.http.stream(method, path, params=query, **options) as response:
        text = next(response.iter_text()) if "changes" in path else response.read().decode(errors="replace")
    return response.status_code, text


def test_every_route_is_classified(tmp_path):
    assert set(served(tmp_path)) == set(ROUTES)


def test_every_route_that_is_not_open_needs_a_good_credential(team, victim):
    revoked, expired = team.member("admin"), team.member("admin", seconds=0.001)
    team.http.delete(f"/api/keys/{revoked.key_id}")
    nobody = team.using("")
    del nobody.http.headers["authorization"]
    for route in (route for route, (access, *_) in ROUTES.items() if access != OPEN):
        for caller in (nobody, team.using("wrong"), team.using("nx_wrong"), revoked, expired):
            if route.startswith("WS"):
                with pytest.raises(InvalidStatus):
                    open_socket(f"ws{team.url[4:]}{route[3:]}", additional_headers=dict(caller.http.headers))
            else:
                assert visit(caller, route, victim.ids)[0] == 401, route
    assert nobody.http.get("/not-a-route").status_code == 401


@pytest.mark.parametrize(("role", "tenant"), [("user", None), ("agent", None), ("admin", "acme")])
def test_every_route_is_blind_to_another_owner(team, victim, role, tenant):
    stranger, missing = team.member(role, tenant=tenant), {name: unique() for name in victim.ids}
    for route, (access, *_) in sorted(ROUTES.items(), key=lambda item: item[1][0] != BY_ID):
        if access in (OPEN, PROTOCOL):
            continue
        status, text = visit(stranger, route, victim.ids)
        assert status < 500 and MARK not in text, route
        if access == OPERATOR or (access == ADMIN and role != "admin"):
            assert status == 403, route
        elif access == BY_ID or (access == ADMIN and route.startswith("DELETE")):
            for name, id in victim.ids.items():
                text = text.replace(id, missing[name])
            assert (status, text) == visit(stranger, route, missing), route
            assert status == 404 or (role, status) == ("agent", 403), route
    assert stranger.get("/api/schedules", owner=victim.owner)["items"] == []
    assert MARK not in json.dumps(stranger.messages(victim.ids["chat_id"]))


def test_an_approver_sees_its_tenants_requests_and_nothing_else_of_theirs(team, victim):
    approver = team.member("approver")
    seen = [route for route in ROUTES if route[:3] == "GET" and MARK in visit(approver, route, victim.ids)[1]]
    assert sorted(seen) == ["GET /api/approvals", "GET /api/approvals/{request_id}"]
    assert team.member("approver", tenant="acme").get("/api/approvals")["items"] == []


def methods_of(kind, prefix=""):
    members = inspect.getmembers(kind, lambda one: inspect.iscoroutinefunction(one) or inspect.isasyncgenfunction(one))
    return {name for name, _ in members if re.match(f"{prefix}[a-z]", name)}


async def outcomes(attempts, victim, refusal):
    """What each attempt comes to, which must be the same with the victim's ids as with missing ones."""
    missing, found = {name: unique() for name in victim.ids}, {}

    async def outcome(attempt, ids):
        try:
            result = attempt(SimpleNamespace(**ids))
            text = repr(await (anext(result) if inspect.isasyncgen(result) else result))
        except refusal as error:
            text = f"refused: {error!r}"
        for name, id in ids.items():
            text = text.replace(id, name)
        return text

    for name, attempt in attempts.items():
        found[name] = attempt and await outcome(attempt, victim.ids)
        assert not attempt or (found[name] == await outcome(attempt, missing) and MARK not in found[name]), name
    return found


@pytest.mark.parametrize("kind", ["a2a", "a2a-rest"])
async def test_every_a2a_method_is_blind(team, victim, connect, kind):
    client = await connect(kind, team.member())
    sdk = client.sdk

    def reply(ids):
        return sdk.send_message(
            a2a.SendMessageRequest(
                message={"message_id": "m", "role": "ROLE_USER", "task_id": ids.run_id, "parts": [{"text": "approve"}]}
            )
        )

    attempts = {
        "on_message_send": reply,
        "on_message_send_stream": reply,
        "on_get_task": lambda ids: sdk.get_task(a2a.GetTaskRequest(id=ids.run_id)),
        "on_cancel_task": lambda ids: sdk.cancel_task(a2a.CancelTaskRequest(id=ids.run_id)),
        "on_subscribe_to_task": lambda ids: sdk.subscribe(a2a.SubscribeToTaskRequest(id=ids.run_id)),
        "on_list_tasks": lambda ids: sdk.list_tasks(a2a.ListTasksRequest(context_id=ids.chat_id)),
        "on_create_task_push_notification_config": lambda ids: sdk.create_task_push_notification_config(
            a2a.TaskPushNotificationConfig(task_id=ids.run_id, url=team.url)
        ),
        "on_get_task_push_notification_config": lambda ids: sdk.get_task_push_notification_config(
            a2a.GetTaskPushNotificationConfigRequest(task_id=ids.run_id, id="x")
        ),
        "on_list_task_push_notification_configs": lambda ids: sdk.list_task_push_notification_configs(
            a2a.ListTaskPushNotificationConfigsRequest(task_id=ids.run_id)
        ),
        "on_delete_task_push_notification_config": lambda ids: sdk.delete_task_push_notification_config(
            a2a.DeleteTaskPushNotificationConfigRequest(task_id=ids.run_id, id="x")
        ),
        "on_get_extended_agent_card": None,
    }
    assert set(attempts) == methods_of(RequestHandler, "on_")
    if kind == "a2a-rest":  # this client doesn't stream
        del attempts["on_subscribe_to_task"]
    found = await outcomes(attempts, victim, A2AError)
    assert [name for name, text in found.items() if text and "TaskNotFound" not in text] == ["on_list_tasks"]


async def test_every_acp_method_is_blind(team, victim, connect):
    client = await connect("acp", team.member())
    agent, hello = client.agent, [acp.schema.TextContentBlock(type="text", text="Hi")]
    attempts = {
        "load_session": lambda ids: agent.load_session(cwd="/", session_id=ids.chat_id, mcp_servers=[]),
        "list_sessions": lambda _: agent.list_sessions(),
        "delete_session": lambda ids: agent.delete_session(ids.chat_id),
        "set_session_mode": lambda ids: agent.set_session_mode(session_id=ids.chat_id, mode_id="assistant"),
        "cancel": lambda ids: agent.cancel(ids.chat_id),
        "prompt": lambda ids: agent.prompt(ids.chat_id, hello),
        "initialize": None,
        "new_session": None,
    }
    assert set(attempts) == methods_of(Agent)
    assert (await outcomes(attempts, victim, acp.RequestError))["load_session"].startswith("refused")
    await asyncio.sleep(0.1)
    assert MARK not in repr(client.updates)


async def test_every_mcp_method_is_blind(team, victim, connect):
    client = await connect("mcp", team.member())
    attempts = {"call_tool": lambda ids: client.sdk.call_tool("narthex_result", {"run_id": ids.run_id})}
    lists = [f"list_{kind}" for kind in ("tools", "prompts", "resources", "templates")]
    of_servers = [*lists, "get_prompt", "read_resource", "complete", "subscribe", "unsubscribe"]
    assert {*attempts, *of_servers} == methods_of(Handlers)
    assert "No run" in (await outcomes(attempts, victim, MCPError))["call_tool"]
    await client.call("assistant", {"query": "What did I say?", "chat_id": victim.ids["chat_id"]})
    assert len(client.gateway.messages(victim.ids["chat_id"])) == 2


def test_a_session_of_a_protocol_is_its_owners_alone(team):
    about = {"protocolVersion": "2025-06-18", "capabilities": {}, "clientInfo": {"name": "t", "version": "1"}}
    for path, header, params in (
        ("/mcp", "mcp-session-id", about),
        ("/acp", "acp-connection-id", {"protocolVersion": 1}),
    ):
        opening = {"jsonrpc": "2.0", "id": 1, "method": "initialize", "params": params}
        accept, owner = {"accept": "application/json, text/event-stream"}, team.member()
        session = {header: owner.http.post(path, json=opening, headers=accept).headers[header]}
        assert team.member().http.delete(path, headers=session).status_code == 404
        assert owner.http.delete(path, headers=session).is_success
