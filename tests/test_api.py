import asyncio
import re
import stat
from urllib.parse import quote

import pytest

from app.catalog.library import Library
from app.core.errors import NotFound
from app.core.identity import Identity
from app.core.messages import Message
from app.core.redaction import Redactor
from app.core.settings import Settings
from app.db.tables import metadata
from app.demo.model import demo_model
from app.runtime.admission import RunRequest
from app.runtime.runtime import Runtime
from tests.support.gateway import eventually, unique
from tests.support.model import call, script

ABOUT = {"name": "test", "version": "1"}


def operations(gateway):
    paths = gateway.get("/openapi.json")["paths"]
    return [(method, path, operation) for path, methods in paths.items() for method, operation in methods.items()]


def test_every_route_has_an_example(gateway):
    assert gateway.get("/openapi.json")["components"]["securitySchemes"]["token"]["scheme"] == "bearer"
    for _, path, operation in operations(gateway):
        assert any("example" in content for content in operation["responses"]["200"]["content"].values()), path


@pytest.mark.parametrize(
    ("headers", "setting"),
    [
        ({"host": "rebound.example"}, "NARTHEX_ALLOWED_HOSTS"),
        ({"origin": "https://page.example"}, "NARTHEX_CORS_ORIGINS"),
        ({"origin": "http://127.0.0.1:1"}, "NARTHEX_CORS_ORIGINS"),
        ({"origin": "null"}, "NARTHEX_CORS_ORIGINS"),
    ],
)
def test_other_hosts_and_origins_are_refused(gateway, headers, setting):
    response = gateway.http.get("/chats", headers=headers)
    assert (response.status_code, setting in response.json()["detail"]) == (403, True)
    assert "access-control-allow-origin" not in response.headers
    assert gateway.http.get("/chats", headers={"origin": gateway.url}).status_code == 200


def test_errors_have_a_code_and_a_detail(gateway):
    run_id = gateway.ask("hi").run_id
    for response, status in [
        (gateway.http.get("/nothing"), 404),
        (gateway.http.get("/chats/"), 404),
        (gateway.http.put("/stream"), 405),
        (gateway.http.get("/runs/nothing/events"), 404),
        (gateway.http.get(f"/runs/{run_id}/events", headers={"last-event-id": "x"}), 422),
        (gateway.http.get("/chats?cursor=x"), 422),
        (gateway.http.get("/chats?limit=0"), 422),
        (gateway.http.post("/stream", content="{", headers={"content-type": "application/json"}), 422),
    ]:
        assert (response.status_code, response.json().keys()) == (status, {"code", "detail"}), response.url


def test_behind_a_proxy_with_a_prefix(launch):
    env = {"NARTHEX_PUBLIC_URL": "https://tools.example/ai/", "NARTHEX_ALLOWED_HOSTS": "narthex, other:8000"}
    gateway = launch(env=env | {"NARTHEX_HEARTBEAT_SECONDS": "0.05", "NARTHEX_CORS_ORIGINS": "https://page.example/"})
    public = {"host": "tools.example", "origin": "https://tools.example"}
    for prefix in ("/ai", ""):  # a proxy may strip it or not
        anyone = public | {"authorization": ""}
        page = "".join(gateway.http.get(f"{prefix}/{path}", headers=anyone).text for path in ("docs", "decide"))
        card = gateway.http.get(f"{prefix}/.well-known/agent-card.json", headers=anyone).json()
        assert card["url"] == "https://tools.example/ai/a2a"
        params = {"protocolVersion": 1}, {"protocolVersion": "2025-11-25", "capabilities": {}, "clientInfo": ABOUT}
        for path, given in [("acp", params[0]), ("acp/", params[0]), ("mcp", params[1]), ("mcp/", params[1])]:
            opening = {"jsonrpc": "2.0", "id": 1, "method": "initialize", "params": given}
            assert '"name":"narthex"' in gateway.http.post(f"{prefix}/{path}", json=opening, headers=public).text
        assert "tasks" in gateway.http.get(f"{prefix}/a2a/tasks", headers={"a2a-version": "1.0"}).json()
        for asset in re.findall(r'(?:src|href)="(?!data:)(.*?)"', page):
            assert gateway.http.get(f"{prefix}/{asset}", headers={"authorization": ""}).status_code == 200, prefix
        stream = gateway.open("POST", f"{prefix}/stream", {"query": script(call(("t_read", {"seconds": 0.4})))}, public)
        assert (stream.finish().comments > 1, stream.response.headers["x-accel-buffering"]) == (True, "no")
    assert gateway.http.get("/health", headers={"host": "narthex:8000"}).status_code == 200
    preflight = {"origin": "https://page.example", "access-control-request-method": "POST", "authorization": ""}
    assert (
        gateway.http.options("/ag-ui", headers=preflight).headers["access-control-allow-origin"]
        == "https://page.example"
    )


def test_chats_are_paged_renamed_and_deleted_whole(launch):
    gateway = launch()
    ids = ["1", "a/b", "../x y", "é?#"]
    for id in [*ids, ids[0]]:
        gateway.ask(f"About\n  {id}", id)
    first = gateway.get("/chats", limit=3)
    rest = gateway.get("/chats", limit=3, cursor=first["next"])
    assert ([chat["id"] for chat in first["items"] + rest["items"]], rest["next"]) == (["1", *ids[:0:-1]], None)
    assert gateway.get("/chats/1")["title"] == "About 1"
    assert gateway.http.patch("/chats/1", json={"title": "Renamed"}).status_code == 200
    assert gateway.restart().get("/chats/1")["title"] == "Renamed"

    gateway.use("t_huge", chat="1", headers={"idempotency-key": unique()})
    gateway.use("t_crash", {"line": "x"}, chat="1")
    stream = gateway.send(script(call(("t_write", {"line": "x"})), call(("t_ask", {}))), "1")
    gateway.decide(stream.until("approval_required"), remember={"scope": "chat"})
    stream.until("approval_required")
    for id in ids:
        assert gateway.http.delete(f"/chats/{quote(id, safe='')}").status_code == 200
    assert (stream.finish().last["status"], gateway.http.get("/chats/1").status_code) == ("cancelled", 404)
    kept = [name for name in metadata.tables if name not in ("audit", "keys", "spending", "marks", "orders")]
    eventually(lambda: not any(gateway.sql(f"SELECT 1 FROM {name}") for name in kept))
    assert (gateway.ask("anew", "1").text, len(gateway.messages("1"))) == ("ok", 2)


def test_with_no_settings_it_starts_safely_and_names_what_is_missing(on_sqlite, launch):
    gateway = launch(env=dict.fromkeys(["NARTHEX_MODEL", "NARTHEX_TOKEN", "OPENAI_API_KEY", "OPENAI_BASE_URL"]))
    file = gateway.folder / ".narthex/token"
    assert (stat.S_IMODE(file.stat().st_mode), stat.S_IMODE(file.parent.stat().st_mode)) == (0o600, 0o700)
    gateway.restart().http.headers["authorization"] = f"Bearer {file.read_text()}"
    response = gateway.http.post("/stream", json={"query": "hi"})
    assert (response.status_code, "NARTHEX_MODEL" in response.json()["detail"]) == (503, True)
    assert (gateway.get("/chats")["items"], gateway.get("/health")["model"]) == ([], False)
    assert (file.read_text() in gateway.log, f"{gateway.url}/#token=" in gateway.log) == (False, True)


def test_two_owners_with_one_chat_id_have_two_chats(tmp_path):
    async def scenario():
        settings = Settings(config_dir=tmp_path, data_dir=tmp_path)
        async with Runtime.open(settings, Library(settings, Redactor(), demo_model())) as runtime:
            tickets = {}
            for owner in ("one", "two"):
                request = RunRequest(
                    by=Identity(owner, "user"), chat_id="1", messages=[Message.user(owner, "m1")], idempotency_key="k"
                )
                tickets[owner] = await runtime.submit(request)
                assert [batch async for batch in runtime.watch(owner, tickets[owner])]
            for owner in tickets:
                async with runtime.chat(owner, "1") as chat:
                    assert (chat.shown[0].text, len(chat.shown)) == (owner, 2)
            for trespass in (runtime.cancel("two", tickets["one"].run_id), anext(runtime.watch("two", tickets["one"]))):
                with pytest.raises(NotFound):
                    await trespass

    asyncio.run(scenario())
