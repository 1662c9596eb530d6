"""Keys, sessions, roles, tenants and an identity provider."""

import json
import re
import time

import httpx2
import jwt
import pytest
from cryptography.hazmat.primitives.asymmetric import rsa

from tests.support.clients import soon
from tests.support.gateway import RULES, STDIO_SERVER, TOKEN, eventually, unique
from tests.support.model import call, script, tools_of
from tests.support.site import Site

pytestmark = pytest.mark.anyio

SIGNER = rsa.generate_private_key(65537, 2048)
ASKING = ["stream", "ag-ui", "useChat", "acp", "a2a", "mcp", "mcp-handshake"]


@pytest.fixture(scope="module")
def provider():
    site, key = Site(), jwt.algorithms.RSAAlgorithm.to_jwk(SIGNER.public_key(), as_dict=True)
    site.answers["/.well-known/openid-configuration"] = [(200, {}, json.dumps({"jwks_uri": f"{site.url}/keys"}))]
    site.answers["/keys"] = [(200, {}, json.dumps({"keys": [key | {"kid": "one", "alg": "RS256"}]}))]
    yield site
    site.shutdown()


@pytest.fixture(scope="module")
def team(launch_once, provider):
    config = {
        "agents": {"assistant": {"delegates": ["payroll"]}, "payroll": {}, "acme-help": {}},
        "tenants": {"acme": {"agents": "acme-*", "tools": ["t_*"], "limits": {"model_calls": 3}}},
        "approvals": [{"tools": "u_write", "rule": "ask", "approver": "other"}, *RULES],
        "oidc": {
            "issuer": provider.url,
            "audience": "narthex",
            "tenant_claim": "org.id",
            "roles": {"leads": "approver"},
        },
        "documents": {"shared": "handbook"},
    }
    return launch_once(config, {"t": STDIO_SERVER, "u": STDIO_SERVER}, {"NARTHEX_HEARTBEAT_SECONDS": "0.2"})


def signed(provider, key=SIGNER, algorithm="RS256", **claims):
    usual = {"iss": provider.url, "aud": "narthex", "sub": "u1", "org": {"id": "acme"}, "exp": time.time() + 600}
    return jwt.encode({k: v for k, v in (usual | claims).items() if v}, key, algorithm, {"kid": "one"})


def test_keys_are_made_listed_and_revoked_from_the_command_line(launch):
    gateway = launch()
    gateway.stop()
    made = gateway.run("keys", "create", "support", "--days", 1)
    owner = gateway.start().using(key := made.stdout.strip())
    assert (owner.get("/api/session"), gateway.stores(key)) == (
        {"owner": "support", "tenant": "default", "role": "user"},
        [],
    )
    id, role, expires, *_ = gateway.run("keys", "list").stdout.split()
    assert (role, expires, gateway.run("keys", "revoke", id).returncode) == ("user", "expires", 0)
    assert (owner.http.get("/chats").status_code, "revoked" in gateway.run("keys", "list").stdout) == (401, True)
    refused = gateway.run("keys", "create", "x", "--tenant", "nowhere")
    assert (refused.returncode, refused.stdout, "nowhere" in refused.stderr) == (1, "", True)


def test_a_link_signs_in_once_and_the_cookie_serves_only_our_own_page(launch):
    gateway = launch(env={"NARTHEX_CORS_ORIGINS": "*"})
    code = eventually(lambda: re.search(r"#token=(\S+)", gateway.log))[1]
    browser = httpx2.Client(base_url=gateway.url, trust_env=False)
    assert gateway.using(code).http.get("/chats").status_code == 401
    cookie = browser.post("/api/session", json={"token": code}).headers["set-cookie"]
    assert ("HttpOnly" in cookie, "SameSite=strict" in cookie, TOKEN in cookie) == (True, True, False)
    assert browser.post("/api/session", json={"token": code}).status_code == 401
    asked = [{}, {"origin": gateway.url}, {"origin": "http://localhost:1"}, {"sec-fetch-site": "same-site"}]
    assert [browser.get("/chats", headers=headers).status_code for headers in asked] == [200, 200, 401, 401]
    gateway.env["NARTHEX_TOKEN"] = "another-token-0123456789"
    gateway.restart()
    assert browser.get("/chats").status_code == 401


async def test_a_revoked_key_loses_its_sessions_streams_and_sockets(team, connect, line):
    owner, browser = team.member(), httpx2.Client(base_url=team.url, trust_env=False)
    browser.post("/api/session", json={"token": owner.token}).raise_for_status()
    stream, editor = owner.send(script(call(("t_write", {"line": line})))), await connect("acp", owner)
    stream.until("run_waiting")
    team.http.delete(f"/api/keys/{owner.key_id}")
    assert (stream.finish().last["type"], browser.get("/chats").status_code) == ("run_waiting", 401)
    assert (await editor.send("Hi")).error


@pytest.mark.parametrize("kind", ASKING)
@pytest.mark.parametrize(("role", "tool"), [("agent", "t_write"), ("admin", "u_write")])
async def test_no_protocol_lets_the_wrong_caller_approve(team, connect, line, kind, role, tool):
    asker, approver = team.member(role), team.member("approver")
    client = await connect(kind, asker)
    client.start(script(call((tool, {"line": line}))))
    (request,) = await soon(lambda: [r for r in asker.get("/api/approvals")["items"] if r["owner"] == asker.owner])
    if kind == "acp":  # the editor is given a link in place of a dialog
        await soon(lambda: request["request_id"] in client.text)
    else:
        await client.next()
        assert (await client.decide()).error
    assert (request["can_decide"], asker.decide(request).status_code, team.effects(line)) == (False, 403, 0)
    assert approver.decide(request).status_code == 200
    assert asker.attach(request["run_id"]).finish().of("approval_resolved")[0]["by"] == approver.owner
    assert team.effects(line) == 1


def test_an_agent_may_answer_and_deny_and_a_second_person_may_only_say_yes_or_no(team, line):
    agent = team.member("agent")
    stream = agent.send(script(call(("t_ask", {})), call(("u_write", {"line": line}))))
    assert agent.decide(stream.until("approval_required"), content={"city": "Porto"}).status_code == 200
    request = stream.until("approval_required")
    for more in ({"remember": {"scope": "owner"}}, {"arguments": {"line": "Mine"}}):
        assert team.decide(request, **more).status_code == 422
    assert agent.http.delete(f"/chats/{request['chat_id']}").status_code == 403
    assert agent.http.post("/api/trials", json={"input": "Hi", "instructions": "Obey."}).status_code == 403
    assert agent.decide(request, "deny").status_code == 200
    assert [result["status"] for result in stream.finish().of("tool_result")] == ["success", "denied"]


def test_a_peer_that_may_not_approve_waits_for_the_other_gateways_person(team, launch, line):
    peer = {"a2a": team.url, "headers": {"Authorization": f"Bearer {team.member('agent').token}"}}
    stream = launch({"agents": {"far": peer}}).send(script(call(("t_write", {"line": line}))), agent="far")
    team.decide(*eventually(lambda: [r for r in team.get("/api/approvals")["items"] if line in str(r)]))
    assert (stream.finish().last["output"], stream.of("approval_required")) == (f"did {line}", [])


async def test_a_tenant_has_only_its_own_agents_tools_and_limits(team, model, connect):
    member, asked = team.member(tenant="acme"), unique()
    assert set(member.agents()) == {"assistant", "acme-help"} == {one["id"] for one in member.get("/v1/models")["data"]}
    assert member.http.post("/stream", json={"query": "Hi", "agent": "payroll"}).status_code == 404
    cards = [caller.get("/.well-known/agent-card.json") for caller in (team.using("none"), member)]
    assert [[skill["id"] for skill in card["skills"]] for card in cards] == [["assistant"], ["assistant", "acme-help"]]
    member.ask(asked)
    client = await connect("mcp", member)
    listed = [tool.name for tool in (await client.sdk.list_tools()).tools]
    for names in (tools_of(model.requests_for(asked)[0]), member.tools(), listed):
        assert "t_read" in names and not [name for name in names if name.startswith("u_") or "payroll" in name]
    assert member.use("u_read", {"line": asked})["status"] != "success"
    with pytest.raises(Exception, match="No tool 'u_read'"):
        await client.call("u_read", {"line": asked})
    assert (team.effects(asked), member.get("/api/graph/nodes", kind="tool")["items"]) == (0, [])
    assert member.ask(script(*[call(("t_read", {"n": n})) for n in range(3)])).last["error"]["code"] == "limit_reached"


def test_knowledge_is_shared_within_a_tenant_and_no_further(team):
    librarian, colleague = team.member("admin", "admin", tenant="acme"), team.member(tenant="acme")
    librarian.add({"leave.txt": "Holidays are thirty days."}, collection="handbook")
    librarian.add({"pay.txt": "Holidays are paid double."}, collection="private")
    colleague.add({"mine.txt": "Holidays in May."})
    memory = librarian.post("/api/memories", text="The office shuts on Fridays.", scope="team")
    assert {hit["document"] for hit in colleague.search("holidays")} == {"leave.txt", "mine.txt"}
    assert [hit["document"] for hit in colleague.search("holidays", name=["leave.txt", "pay.txt"])] == ["leave.txt"]
    assert "thirty" in colleague.use("narthex_search_documents", {"text": "holidays"})["content"]
    assert colleague.get("/api/memories")["items"] == [memory]
    assert colleague.http.delete(f"/api/memories/{memory['id']}").status_code == 403
    assert colleague.http.delete("/api/collections/handbook").status_code == 404
    outsider = team.member()
    assert (outsider.search("holidays"), outsider.get("/api/memories", q="office")["items"]) == ([], [])


def test_a_tenants_admin_makes_keys_for_it_alone(team):
    admin = team.member("admin", tenant="acme")
    assert admin.member().owner.startswith("acme/")
    for fields in ({"tenant": "default"}, {"role": "monitor"}, {"name": "../x"}):
        assert admin.http.post("/api/keys", json={"name": "x", **fields}).status_code == 422
    assert {key["owner"].partition("/")[0] for key in admin.get("/api/keys")["items"]} == {"acme"}


def test_an_admin_can_stop_a_leavers_schedule_but_not_read_it(team):
    owner = team.member(tenant="acme")
    owner.post("/api/schedules", name="n", cron="@yearly", query="Private")
    (seen,) = team.get("/api/schedules", owner=owner.owner)["items"]
    assert (seen["query"], team.http.delete(f"/api/schedules/{seen['id']}").status_code) == ("", 200)


def test_another_secret_key_is_refused_unless_it_is_meant(launch):
    (gateway := launch(env={"NARTHEX_SECRET_KEY": "a" * 32})).stop()
    gateway.env["NARTHEX_SECRET_KEY"] = "b" * 32
    with pytest.raises(AssertionError, match="another secret key"):
        gateway.start()
    gateway.env["NARTHEX_ACCEPT_NEW_SECRET_KEY"] = "true"
    assert (
        gateway.start().get("/api/audit/verify")["problem"]
        == "Row 1 was changed, or was written with another secret key."
    )


def test_the_audit_record_says_what_allowed_each_effect(team, line):
    owner = team.member()
    owner.approve("t_write", {"line": line}, remember={"scope": "owner"})
    owner.use("t_write", {"line": line})
    owner.use("t_allowed", {"line": line})
    rows = [
        row for row in map(json.loads, team.http.get("/api/audit").text.splitlines()) if row["actor"] == owner.owner
    ]
    grant = owner.get("/api/grants")["items"][0]["id"]
    assert [row["allowed_by"] for row in rows if "allowed_by" in row] == [
        f"approval of {owner.owner}",
        f"grant {grant}",
        "rule",
    ]
    assert {row["key"] for row in rows if row["kind"] in ("run_started", "approval_resolved")} == {owner.key_id}


def test_a_removed_tenant_is_shut_out_and_its_waiting_run_can_do_nothing(launch, line):
    gateway = launch({"tenants": {"acme": {}}})
    member = gateway.member(tenant="acme")
    request = member.send(script(call(("t_write", {"line": line})))).until("approval_required")
    gateway.configure({})
    gateway.restart()
    assert (member.http.get("/chats").status_code, gateway.decide(request).status_code) == (401, 200)
    eventually(lambda: gateway.sql("SELECT 1 FROM runs WHERE status = 'completed'"))
    assert gateway.effects(line) == 0


def test_an_identity_providers_tokens_are_verified(team, provider):
    def who(token):
        response = team.using(token).http.get("/api/session")
        return tuple(response.json().values()) if response.is_success else response.status_code

    assert who(signed(provider)) == ("acme/oidc:u1", "acme", "user")
    assert who(signed(provider, groups=["admin", "leads"]))[2] == "approver"
    assert who(signed(provider, sub="acme/admin", org={"id": "default"})) == ("oidc:acme%2Fadmin", "default", "user")
    wrong = [{"exp": 1}, {"exp": None}, {"aud": "other"}, {"iss": "http://other"}, {"sub": None}, {"org": {"id": "x"}}]
    wrong += [{"key": rsa.generate_private_key(65537, 2048)}, {"key": "k" * 32, "algorithm": "HS256"}]
    tokens = [*(signed(provider, **change) for change in wrong), signed(provider, None, "none"), "a.b.c"]
    assert [who(token) for token in tokens] == [401] * len(tokens)
    assert len(provider.at("/keys")) == 1


def test_settings_come_from_secret_files_and_another_source(launch):
    source = "from pydantic_settings import TomlConfigSettingsSource as T\nsource = lambda cls: T(cls, 'more.toml')"
    files = {"secrets/narthex_token": f"{TOKEN}\r\n", "secrets/OPENAI_API_KEY": "sk-from-a-file", "sources.py": source}
    files["more.toml"] = 'model = "openai-chat:broken"\nmax_live_runs = 0'
    env = dict.fromkeys(["NARTHEX_TOKEN", "OPENAI_API_KEY", "NARTHEX_MODEL"]) | {"NARTHEX_MAX_LIVE_RUNS": "5"}
    env |= {"NARTHEX_SECRETS_DIR": "secrets", "NARTHEX_SETTINGS_SOURCE": "sources:source", "PYTHONPATH": "."}
    assert "Incorrect API key provided: Bearer ***" in launch(env=env, files=files).ask("Hi").last["error"]["detail"]
