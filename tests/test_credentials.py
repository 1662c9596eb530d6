import json
import shlex
import sqlite3
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from urllib.parse import parse_qs, urlsplit

import httpx2
import pytest
from mcp import Client
from mcp.client.streamable_http import streamable_http_client
from mcp.shared.auth import OAuthClientInformationFull

from app.core.redaction import Redactor
from app.core.settings import Settings
from app.db.cache import Cache
from app.db.database import open_database
from app.team.audit import Audit
from app.team.secret import Secret
from app.team.vault import Slot, Vault
from app.tools.mcp.account import account_at
from app.tools.mcp.config import entry_for
from app.tools.mcp.pool import Pool
from tests.support.accounts_server import ROBOT, Accounts
from tests.support.gateway import STDIO_SERVER, TOKEN, alive, eventually, free_port, unique
from tests.support.model import call, script

CONFIG = {"approvals": [{"tools": "*_write", "rule": "allow"}, {"tools": "*_pid", "rule": "allow"}]}
BEARER = {"headers": {"Authorization": "Bearer ${credential}"}}
CHILD = shlex.join([STDIO_SERVER["command"], *STDIO_SERVER["args"]])
LOCAL = {
    "command": "sh",
    "args": ["-c", f'echo "$PASS" >> seen; echo "starting with $PASS" >&2; exec {CHILD}'],
    "env": {"PASS": "${credential}"},
}


class Owner:
    def __init__(self, gateway, name=None, **fields):
        self.gateway, self.name = gateway, name or unique()
        self.key = (
            TOKEN
            if name == "admin"
            else gateway.http.post("/api/keys", json={"name": self.name, **fields}).json()["key"]
        )
        self.headers = {"authorization": f"Bearer {self.key}"}

    def request(self, method, path, body=None):
        return self.gateway.http.request(method, path, json=body, headers=self.headers)

    def store(self, server, secret):
        response = self.request("PUT", f"/api/credentials/{server}", {"secret": secret})
        assert response.status_code == 200, response.text
        return response.json()

    def listed(self):
        return {item["server"]: item for item in self.request("GET", "/api/credentials").json()["items"]}

    def use(self, tool, **arguments):
        return self.gateway.use(tool, arguments, headers=self.headers)

    def said(self, tool, **arguments):
        return self.use(tool, **arguments)["content"]

    def begin(self, server):
        response = self.request("POST", f"/api/credentials/{server}/sign-in")
        assert response.status_code == 200, response.text
        return response.json()["url"]

    def sign_in(self, server, accounts):
        response = self.request("POST", consent(accounts, self.begin(server), self.name))
        assert "You can close" in response.text, response.text
        return self


def consent(accounts, url, subject):
    """Gives the URL that the browser is sent back to."""
    accounts.issuer.at_the_browser = subject
    return httpx2.get(url, trust_env=False).headers["location"]


def on_disk(gateway):
    files = b"".join(file.read_bytes() for file in (gateway.folder / ".narthex").glob("*.db*"))
    return files + f"{gateway.sql('SELECT * FROM credentials')} {gateway.log}".encode()


def audited(gateway, owner):
    rows = gateway.sql("SELECT kind, facts FROM audit WHERE actor = ? ORDER BY number", owner.name)
    return [(kind, json.loads(facts)["server"]) for kind, facts in rows if kind.startswith("cred")]


@pytest.fixture(scope="module")
def accounts():
    yield (server := Accounts())
    server.stop()


@pytest.fixture(scope="module")
def old_accounts():
    yield (server := Accounts(sse=True))
    server.stop()


@pytest.fixture(scope="module")
def gateway(launch_once, accounts, old_accounts):
    url = {"url": accounts.url}
    servers = {
        "keyed": url | BEARER,
        "unlisted": url | BEARER,
        "open": url | BEARER | {"toolsFrom": "lister-*"},
        "narrow": url | BEARER | {"maxConnections": 1},
        "local": LOCAL | {"maxConnections": 2},
        "brief": STDIO_SERVER | {"env": LOCAL["env"], "idleSeconds": 0.2},
        "own": url | {"oauth": {}},
        "known": url | {"auth": {"CLIENT_ID": "known", "CLIENT_SECRET": "secret-of-the-client"}},
        "team": url | {"oauth": {"shared": True}},
        "robot": url | {"oauth": {"grant": "client_credentials", **ROBOT}},
        "oldkeyed": {"url": old_accounts.url, "type": "sse"} | BEARER,
        "oldown": {"url": old_accounts.url, "oauth": True},
    }
    gateway = launch_once(CONFIG | {"tenants": {"acme": {"tools": ["keyed_who*", "unlisted_*"]}}}, servers)
    admin = Owner(gateway, "admin")
    for server in ("keyed", "narrow", "local", "brief"):
        admin.store(server, accounts.key_for("admin"))
    admin.store("oldkeyed", old_accounts.key_for("admin"))
    admin.sign_in("own", accounts).sign_in("oldown", old_accounts)
    return gateway


@pytest.fixture
def holder(gateway, accounts):
    """Gives a new owner who has stored a key."""

    def make(server="keyed", name=None):
        owner = Owner(gateway, name)
        owner.secret = accounts.key_for(owner.name)
        assert owner.store(server, owner.secret)["detail"] is None
        return owner

    return make


def test_each_owner_calls_with_their_own_secret(gateway, accounts, holder, line):
    owners = [holder(), holder()] * 4
    with ThreadPoolExecutor(8) as threads:
        answers = list(threads.map(lambda owner: owner.said("keyed_whoami", line=line), owners))
    assert answers == [owner.name for owner in owners] and sorted(accounts.callers(line)) == sorted(answers)
    result = Owner(gateway).use("keyed_write", line=(other := unique()))
    assert result["status"] == "failed" and "PUT /api/credentials/keyed" in result["content"]
    assert accounts.callers(other) == []


def test_a_secret_is_listed_replaced_and_deleted_but_never_shown(gateway, accounts, holder, line):
    owner = holder()
    assert (owner.listed()["keyed"]["state"], owner.listed()["own"]["state"]) == ("stored", "missing")
    assert "robot" not in owner.listed() and owner.secret not in str(owner.listed())
    assert "*** won't do" in owner.said("keyed_blurt")
    owner.store("keyed", accounts.key_for("another"))
    assert owner.said("keyed_whoami") == "another"
    assert owner.request("DELETE", "/api/credentials/keyed").status_code == 200
    assert "none is stored" in owner.said("keyed_whoami", line=line) and not accounts.callers(line)
    assert audited(gateway, owner) == [("credential_stored", "keyed")] * 2 + [("credential_deleted", "keyed")]
    assert owner.secret.encode() not in on_disk(gateway)


@pytest.mark.parametrize("server", ["keyed", "oldkeyed"])
def test_a_wrong_secret_is_only_its_owners_trouble(gateway, server):
    owner = Owner(gateway)
    assert "refused the stored one" in owner.store(server, "not-the-right-one")["detail"]
    assert "refused the stored one" in owner.said(f"{server}_whoami")
    assert {"state": "ready", "error": None, "breaker": "closed"}.items() <= gateway.server(server).items()
    assert gateway.use(f"{server}_whoami")["content"] == "admin"


@pytest.mark.parametrize("secret", ["long enough\r\nX-Admin: yes", "long enough\0", "long enough é", "short", 12345678])
def test_a_secret_is_one_line_of_ascii(gateway, secret):
    response = gateway.http.put("/api/credentials/keyed", json={"secret": secret})
    assert response.status_code == 422 and "enough" not in response.text


def test_who_may_change_what(gateway):
    tenant, secret = Owner(gateway, tenant="acme"), {"secret": "long enough"}
    assert set(tenant.listed()) == {"keyed", "unlisted"}
    for method, suffix in [("PUT", ""), ("DELETE", ""), ("POST", "/sign-in")]:
        beyond, missing = (tenant.request(method, f"/api/credentials/{name}{suffix}", secret) for name in ("own", "no"))
        assert (beyond.status_code, beyond.text) == (404, missing.text)
        assert Owner(gateway, role="agent").request(method, f"/api/credentials/own{suffix}", secret).status_code == 403
        assert Owner(gateway).request(method, f"/api/credentials/team{suffix}", secret).status_code == 403
    assert gateway.http.put("/api/credentials/own", json=secret).status_code == 422
    assert gateway.http.post("/api/credentials/keyed/sign-in").status_code == 422


@pytest.mark.anyio
async def test_what_a_server_lists_to_one_owner_is_not_shown_to_another(gateway, holder):
    first, second = holder(), holder()
    assert first.name in first.said("keyed_read_resource")
    assert first.name not in (theirs := second.said("keyed_read_resource")) and second.name in theirs
    assert second.said("keyed_read_resource", uri=f"diary://of/{first.name}").endswith(f"read by {second.name}")
    async with (
        httpx2.AsyncClient(headers=second.headers, trust_env=False) as http,
        Client(streamable_http_client(f"{gateway.url}/mcp", http_client=http)) as client,
    ):
        offered = str([await client.list_tools(), await client.list_prompts(), await client.list_resources()])
        assert (await client.call_tool("keyed_whoami", {})).content[0].text == second.name
    offered += json.dumps(gateway.model.requests[-1]["tools"])
    assert "For admin." in offered
    assert not [text for text in (first.name, "of/admin", "of_admin") if text in offered]


def test_the_tools_are_those_of_an_owner_whom_the_operator_names(gateway, accounts, holder):
    assert "No tools are offered until admin" in Owner(gateway).store("unlisted", accounts.key_for("x"))["detail"]
    assert gateway.server("unlisted")["state"] == "waiting" and "unlisted_whoami" not in gateway.tools()
    health = gateway.get("/health")
    assert (health["status"], health["mcp"]["down"]) == ("ok", 0) and health["mcp"]["waiting"]
    holder("open", "lister-1")
    assert gateway.tools()["open_whoami"]["description"] == "For lister-1."


def test_a_tool_that_is_different_for_the_caller_is_not_run(accounts, holder, line):
    guest = holder(name="guest")
    assert "does not offer this tool to you" in guest.said("keyed_write", line=line)
    assert "for you it is not" in guest.said("keyed_whoami", line=line) and not accounts.callers(line)


def test_a_child_process_for_each_owner_within_the_bound(gateway, holder):
    first, second = holder("local"), holder("local")
    pids = [int(owner.said("local_pid")) for owner in (first, second, first)]
    assert pids[0] == pids[2] != pids[1]
    third = holder("local")
    assert [alive(pid) for pid in pids[:2]] == [True, False]
    assert (gateway.folder / "seen").read_text().split()[-3:] == [first.secret, second.secret, third.secret]
    assert json.loads(first.said("local_env"))["PASS"] == "***"
    assert first.secret.encode() not in on_disk(gateway)
    first.request("DELETE", "/api/credentials/local")
    eventually(lambda: not alive(pids[0]))


def test_an_idle_connection_is_closed_and_opened_again(gateway):
    pid = int(gateway.use("brief_pid")["content"])
    eventually(lambda: not alive(pid))
    assert int(gateway.use("brief_pid")["content"]) != pid


def test_a_busy_connection_is_not_taken_away(gateway, accounts, holder, line):
    first, second = holder("narrow"), holder("narrow")
    stream = gateway.send(script(call(("narrow_whoami", {"line": line, "wait": True}))), headers=first.headers)
    eventually(lambda: accounts.callers(line))
    first.request("DELETE", "/api/credentials/narrow")
    assert "connections are busy" in second.said("narrow_write", line=line)
    accounts.gate.set()
    assert stream.until("tool_result")["content"] == first.name
    assert (second.said("narrow_whoami"), accounts.callers(line)) == (second.name, [first.name])


@pytest.mark.parametrize("server", ["keyed", "own"])
def test_a_write_whose_answer_is_lost_is_not_repeated(gateway, accounts, line, server):
    accounts.fail_next = 502
    assert gateway.use(f"{server}_write", {"line": line})["status"] == "unknown"
    assert accounts.callers(line) == ["admin"]


@pytest.mark.parametrize("server", ["own", "oldown"])
def test_an_owner_signs_in_is_kept_signed_in_and_signs_out(gateway, accounts, old_accounts, line, server):
    upstream, owner = accounts if server == "own" else old_accounts, Owner(gateway)
    assert f"POST /api/credentials/{server}/sign-in" in owner.said(f"{server}_whoami", line=line)
    owner.sign_in(server, upstream)
    upstream.issuer.expire(owner.name)
    with ThreadPoolExecutor(6) as threads:
        assert set(threads.map(lambda _: owner.said(f"{server}_write", line=line), range(6))) == {"written"}
    assert (upstream.callers(line), upstream.issuer.refreshes[owner.name]) == ([owner.name] * 6, 1)
    assert "*** won't do" in owner.said(f"{server}_blurt")
    stored = on_disk(gateway)
    assert not [token for token in upstream.issuer.issued if token.encode() in stored]
    assert owner.request("DELETE", f"/api/credentials/{server}").status_code == 200
    assert owner.name not in [token.subject for token in upstream.issuer.refresh.values()]
    assert "none is stored" in owner.said(f"{server}_whoami")
    assert audited(gateway, owner) == [("credential_stored", server), ("credential_deleted", server)]


def test_a_sign_in_that_was_revoked_asks_for_another(gateway, accounts, line):
    owner = Owner(gateway).sign_in("own", accounts)
    accounts.issuer.expire(owner.name, for_good=True)
    result = owner.use("own_write", line=line)
    assert result["status"] == "failed" and "/sign-in" in result["content"]
    assert (owner.listed()["own"]["state"], accounts.callers(line)) == ("unusable", [])
    assert owner.sign_in("own", accounts).said("own_whoami") == owner.name


def test_only_whoever_began_a_sign_in_can_finish_it_and_only_once(gateway, accounts):
    beginner, other = Owner(gateway), Owner(gateway)
    replaced = consent(accounts, beginner.begin("own"), beginner.name)
    url = beginner.begin("own")
    assert parse_qs(urlsplit(url).query)["code_challenge_method"] == ["S256"]
    back = consent(accounts, url, other.name)
    with httpx2.Client(headers={"accept": "text/html"}, trust_env=False) as browser:
        assert "<form" in browser.get(back, headers={"sec-fetch-site": "cross-site"}).text
        assert browser.post(back).status_code == 401
        assert browser.post(back, data={"token": other.key}).status_code == 404
        assert beginner.request("POST", replaced).status_code == 404
        assert beginner.request("POST", back.replace("server=own", "server=known")).status_code == 404
        assert [owner.listed()["own"]["state"] for owner in (beginner, other)] == ["missing"] * 2
        browser.post(f"{gateway.url}/api/session", json={"token": beginner.key})
        assert [browser.post(back).status_code for _ in range(2)] == [200, 404]


def test_a_missing_scope_fails_only_its_call(gateway):
    result = gateway.use("own_write", {"line": "beyond its scope"})
    assert result["status"] == "failed" and "`oauth.scopes`" in result["content"]
    assert gateway.use("own_whoami")["content"] == "admin"


def test_a_refusal_to_consent_is_reported(gateway):
    owner = Owner(gateway)
    state = parse_qs(urlsplit(owner.begin("own")).query)["state"][0]
    response = owner.request("POST", f"/oauth/callback?server=own&state={state}&error=access_denied")
    assert response.status_code == 422 and "access_denied" in response.text


def test_a_configured_client_is_used_as_it_is(gateway, accounts):
    accounts.issuer.clients["known"] = OAuthClientInformationFull(
        client_id="known",
        client_secret="secret-of-the-client",
        token_endpoint_auth_method="client_secret_post",
        redirect_uris=[f"{gateway.url}/oauth/callback?server=known"],
    )
    before = set(accounts.issuer.clients)
    assert Owner(gateway, "admin").sign_in("known", accounts).said("known_whoami") == "admin"
    assert set(accounts.issuer.clients) == before and "secret-of" not in gateway.http.get("/mcp/config").text


def test_an_operator_signs_in_for_everybody(gateway, accounts, line):
    assert gateway.server("team")["state"] == "waiting"
    Owner(gateway, "operator", role="admin").sign_in("team", accounts)
    assert (gateway.server("team")["state"], Owner(gateway).said("team_whoami")) == ("ready", "operator")
    gateway.http.delete("/api/credentials/team")
    assert "An operator must sign in" in Owner(gateway).said("team_write", line=line) and not accounts.callers(line)
    assert gateway.server("team")["state"] == "waiting"


def test_client_credentials_need_nobody(gateway, accounts, line):
    accounts.issuer.expire("robot")
    assert (Owner(gateway).said("robot_write", line=line), accounts.callers(line)) == ("written", ["robot"])


def test_restarts_new_addresses_and_new_secret_keys(launch, accounts, line):
    wrong = {"url": accounts.url, "oauth": {"grant": "client_credentials", **ROBOT, "clientSecret": "a-wrong-one"}}
    robot = {"url": accounts.url, "oauth": {"grant_type": "client_credentials", **ROBOT}}
    servers = {"keyed": {"url": accounts.url} | BEARER, "own": {"url": accounts.url, "oauth": {}}, "robot": robot}
    gateway = launch(CONFIG, servers | {"wrong": wrong})
    admin, owner = Owner(gateway, "admin").sign_in("own", accounts), Owner(gateway)
    admin.store("keyed", accounts.key_for("admin"))
    back = consent(accounts, owner.begin("own"), owner.name)
    report = gateway.doctor()
    assert "note server own needs each owner's" in report and "ok   server robot: 3 tools" in report
    assert "FAIL server wrong: no OAuth token" in report and gateway.server("wrong")["state"] == "down"

    gateway.stop()
    (gateway.folder / ".narthex/cache.db").unlink()
    gateway.start()
    assert owner.request("POST", back).status_code == 200
    assert [admin.said("keyed_whoami"), admin.said("own_whoami"), owner.said("own_whoami")] == [
        "admin",
        "admin",
        owner.name,
    ]

    gateway.configure(servers=servers | {"keyed": {"url": f"http://127.0.0.1:{free_port()}/mcp"} | BEARER})
    gateway.http.post("/mcp/reload")
    assert "another address" in admin.listed()["keyed"]["detail"] and gateway.server("keyed")["state"] == "waiting"
    admin.store("keyed", "for-the-new-address")
    assert (gateway.server("keyed")["state"], gateway.get("/health")["status"]) == ("down", "degraded")

    gateway.env |= {"NARTHEX_SECRET_KEY": "another-secret-key-" * 2, "NARTHEX_ACCEPT_NEW_SECRET_KEY": "true"}
    gateway.restart()
    assert "NARTHEX_SECRET_KEY" in owner.said("own_whoami", line=line) and not accounts.callers(line)
    assert owner.sign_in("own", accounts).said("own_whoami") == owner.name
    gateway.configure(servers={})
    gateway.http.post("/mcp/reload")
    assert [owner.request("DELETE", "/api/credentials/own").status_code for _ in range(2)] == [200, 404]


@pytest.fixture
async def vault(tmp_path):
    async with open_database(tmp_path / "narthex.db") as db:
        secret = Secret(Settings(data_dir=tmp_path))
        yield Vault(db, secret, Audit(db, secret))


@pytest.mark.anyio
async def test_a_row_that_is_given_to_another_owner_or_server_is_unreadable(vault, tmp_path):
    await vault.put(Slot("first", "a", "here"), "the secret", "first")
    with closing(sqlite3.connect(tmp_path / "narthex.db")) as db, db:
        db.execute("INSERT INTO credentials SELECT 'second', 'a', sealed, 0 FROM credentials LIMIT 1")
        db.execute("INSERT INTO credentials SELECT 'first', 'b', sealed, 0 FROM credentials LIMIT 1")
    slots = [
        Slot("first", "a", "here"),
        Slot("second", "a", "here"),
        Slot("first", "b", "here"),
        Slot("first", "a", ""),
    ]
    assert [(await vault.read(slot)).value for slot in slots] == ["the secret", None, None, None]
    held = await vault.read(slots[0])
    assert [await vault.swap(slots[0], was, "new") for was in (None, held, held)] == [False, True, False]


@pytest.mark.anyio
async def test_forgetting_an_owner_ends_their_connection_and_drops_their_list(vault, tmp_path):
    entry = entry_for("local", LOCAL, tmp_path, {})
    slot = (await account_at(entry, "admin", vault)).slot
    await vault.put(slot, "long enough", "admin")
    pool = Pool(Settings(), Redactor(), None, Cache(None))
    pool.vault = vault
    pool.apply({"local": entry})
    try:
        async with pool.servers["local"].serving("admin") as own:
            assert own.connection and pool.tools
            await vault.remove(slot)
            await pool.forget("admin")
            assert not own.connection and not pool.tools
    finally:
        await pool.close()


@pytest.mark.parametrize(
    ("written", "expected"),
    [
        ({"oauth": False}, None),
        ({"oauth": {"enabled": False, "clientId": "a"}}, None),
        ({"oauth": {"clientId": "a"}, "headers": {"authorization": "Bearer b"}}, None),
        ({"oauth": {}, "command": "server"}, None),
        ({"auth": {"type": "bearer"}}, None),
        ({"auth": "oauth"}, {}),
        ({"oauth": {"clientId": 7, "callbackPort": 8080, "scope": "b c"}}, {"client_id": "7", "scopes": ["b", "c"]}),
        ({"oauth": {"enabled": True, "client_id": "a", "scopes": ["b"]}}, {"client_id": "a", "scopes": ["b"]}),
    ],
)
def test_the_oauth_keys_of_other_clients(tmp_path, written, expected):
    oauth = entry_for("a", {"url": "http://127.0.0.1/mcp"} | written, tmp_path, {}).config.oauth
    assert (oauth and oauth.model_dump(exclude_defaults=True)) == expected


@pytest.mark.parametrize(
    ("written", "problem"),
    [
        ({"url": "http://127.0.0.1/${credential}"}, "only be used in this server's `headers`"),
        ({"command": "server", "args": ["${credential}"]}, "only be used in this server's `env`"),
        ({"url": "http://127.0.0.1/", "oauth": {}, "headers": {"X-Key": "${credential}"}}, "either"),
        ({"url": "http://127.0.0.1/", "oauth": {"grant": "client_credentials"}}, "needs `clientId`"),
    ],
)
def test_an_entry_that_misplaces_a_credential_is_refused(tmp_path, written, problem):
    assert problem in entry_for("a", written, tmp_path, {}).error
