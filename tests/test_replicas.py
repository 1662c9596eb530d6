"""Knowledge is the same on every replica, and an installation can be moved between databases."""

import signal
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import httpx2
import psycopg
import pytest

from tests.support import samples
from tests.support.accounts_server import Accounts
from tests.support.gateway import Gateway, eventually, free_port, unique
from tests.support.model import call, script, tools_of
from tests.test_credentials import BEARER, Owner
from tests.test_graph import falkordb  # noqa: F401
from tests.test_memory import keep, recalled

LETTERS = {"NARTHEX_EMBEDDING_MODEL": "openai:letters", "NARTHEX_TAKEOVER_SECONDS": "2"}
SQLITE = {"NARTHEX_DATABASE_URL": None}


@pytest.fixture(scope="module")
def accounts():
    yield (server := Accounts())
    server.stop()


@pytest.fixture(scope="module")
def pair(launch_once, temporal, accounts):
    env, config = temporal.variables() | LETTERS, {"documents": {"shared": ["handbook"]}}
    servers = {"keyed": {"url": accounts.url} | BEARER, "team": {"url": accounts.url, "oauth": {"shared": True}}}
    return [launch_once(config, servers, env) for _ in range(2)]


@pytest.fixture
def views(pair):
    """A new owner, at each replica."""
    member = pair[0].member()
    return member, pair[1].using(member.token)


def found(gateway, q, **params):
    return [hit["text"] for hit in gateway.search(q, **params)]


def test_a_document_is_found_replaced_and_deleted_everywhere_at_once(pair, views, model):
    one, other = views
    first, _ = one.add({"b.txt": "bbb yak ", "a.txt": "aaa zebra"}, collection="zoo")
    assert found(other, "yak", strategy="lexical", collection="zoo") == ["bbb yak"]
    assert found(other, "bb", strategy="vector", limit=1) == ["bbb yak"]
    assert other.get(f"/api/documents/{first['id']}")["text"].strip() == "bbb yak"
    other.ask("Hi")
    assert "narthex_search_documents" in tools_of(model.requests[-1])
    assert [other.add({"b.txt": text}, collection="zoo")[0]["status"] for text in ("bbb yak ", "gnu")] == [
        "unchanged",
        "replaced",
    ]
    assert found(one, "yak gnu", strategy="lexical") == ["gnu"]
    pair[0].add({"rules.txt": "Feed no gnu."}, collection="handbook")
    assert found(other, "feed", strategy="lexical") == ["Feed no gnu."]
    for gateway, name in ((other, "zoo"), (pair[1], "handbook")):
        assert gateway.http.delete(f"/api/collections/{name}").status_code == 200
    assert (found(one, "gnu"), one.http.get("/api/search?q=gnu&collection=zoo").status_code) == ([], 404)
    ((space,),) = one.sql("SELECT tablename FROM pg_tables WHERE tablename LIKE ?", "narthex_%")
    assert [one.sql(f"SELECT * FROM {table}") for table in ("files", "passages", space)] == [[], [], []]
    assert [gateway.stores("gnu") for gateway in pair] == [[], []]


def test_rare_words_rank_first_and_one_of_two_uploads_at_once_stands(views):
    views[0].add({f"{n}.txt": text for n, text in enumerate(["tea tea tea", "tea and jam", "tea, " + "oil " * 20])})
    assert [hit["document"] for hit in views[1].search("tea jam", strategy="lexical")] == ["1.txt", "0.txt", "2.txt"]
    with ThreadPoolExecutor() as pool:
        list(pool.map(lambda gateway, text: gateway.upload({"same.txt": text}), views, ["rum one", "rum two"]))
    assert len(found(views[0], "rum", strategy="lexical")) == 1


def test_an_attachment_and_a_memory_go_with_their_chat(views, chat):
    one, other = views
    one.ask("Read it.", chat, files=[samples.attached("lease.pdf", samples.pdf("The rent is 900."))])
    for gateway in views:
        assert "900" in gateway.use("narthex_search_documents", {"text": "rent"}, chat=chat)["content"]
    porto = keep(one, "I live in Porto.", subject="home")
    assert all("Porto" in recalled(gateway) for gateway in views)
    keep(other, "I live in Oslo.", subject="home", chat_id=chat)
    assert [memory["text"] for memory in one.get("/api/memories", q="live")["items"]] == ["I live in Oslo."]
    assert one.http.delete(f"/chats/{chat}").status_code == 200
    for gateway in views:
        assert [memory["id"] for memory in gateway.get("/api/memories", q="live")["items"]] == [porto["id"]]
        assert gateway.search("rent") == []
    other.http.delete(f"/api/memories/{porto['id']}")
    assert (one.get("/api/memories", view="temporal")["items"], recalled(one)) == ([], "")
    assert "falkordb or neo4j" in one.http.get("/api/graph/runs").json()["detail"]


def test_of_memories_on_one_subject_told_at_once_one_is_current(views):
    with ThreadPoolExecutor(8) as pool:
        list(pool.map(lambda n: keep(views[n % 2], f"Fact {n}", subject="it"), range(24)))
    listed = views[0].get("/api/memories")["items"]
    (current,) = [memory["id"] for memory in listed if not memory["superseded_by"]]
    assert [[memory["id"] for memory in one.get("/api/memories", q="fact")["items"]] for one in views] == [
        [current]
    ] * 2
    assert len(listed) == 24


def test_a_credential_brings_its_tools_to_every_replica(pair, accounts):
    assert {"keyed_whoami", "team_whoami"}.isdisjoint(pair[1].tools())
    admin = Owner(pair[0], "admin")
    admin.store("keyed", accounts.key_for("admin"))
    admin.sign_in("team", accounts)
    assert {"keyed_whoami", "team_whoami"} <= pair[1].tools().keys()
    Owner(pair[1], "admin").request("DELETE", "/api/credentials/keyed")
    assert "none is stored" in admin.said("keyed_whoami", line="")


def test_what_a_dead_replica_had_stored_is_read_by_another(pair, launch):
    doomed = launch({}, {}, {name: value for name, value in pair[0].env.items() if name.startswith("NARTHEX_")})
    member, files = doomed.member(), {f"{n}.txt": f"Note {n}" for n in range(6)}

    def upload():
        with suppress(httpx2.TransportError):
            member.upload(files)

    threading.Thread(target=upload).start()
    eventually(lambda: len(member.get("/api/documents")["items"]) == 6)
    doomed.stop()
    survivor = pair[1].using(member.token)
    eventually(lambda: [totals["embedded"] for totals in survivor.get("/api/collections")["items"]] == [6])
    for strategy in ("lexical", "vector"):
        assert sorted(found(survivor, "note", strategy=strategy)) == sorted(files.values())


def test_the_graph_and_the_code_are_one_though_only_one_replica_saw_the_folder(launch, temporal, falkordb):  # noqa: F811
    env, config = temporal.variables(), {"graph": {"store": "falkordb", "url": falkordb}}
    one, other = launch(config, {}, env, files={"src/a.py": "def f(): ...\ndef g(): f()"}), launch(config, {}, env)

    def callers(gateway):
        return [node["name"] for node in gateway.get("/api/code/callers", name="f")["items"]]

    for caller in "gh":
        (one.folder / "src/a.py").write_text(f'def f():\n    "Bake bread."\ndef {caller}(): f()')
        one.http.post("/api/code/repositories", json={"path": str(one.folder / "src")}).raise_for_status()
        (one.folder / "src/a.py").unlink()
        assert callers(other) == callers(one) == [caller]
    assert eventually(lambda: other.get("/api/code/symbols", q="bread")["items"])[0]["name"] == "f"
    for writer, reader, place in ((one, other, "Porto"), (other, one, "Oslo")):
        memory = keep(writer, f"I live in {place}.", subject="home")
        for gateway in (reader, writer):
            assert [one["id"] for one in gateway.get("/api/graph/entity", name=place)["memories"]] == [memory["id"]]
    assert [node["name"] for node in other.get("/api/graph/nodes", kind="entity")["items"]] == ["Oslo"]
    assert other.http.delete("/api/code/repositories/src").status_code == 200
    assert one.get("/api/code/repositories")["items"] == one.get("/api/graph/nodes", kind="symbol")["items"] == []


@pytest.mark.parametrize("config", [{"documents": {"store": "qdrant"}}, {"graph": {"store": "ladybug"}}])
def test_a_store_of_a_replicas_own_is_refused(temporal, model, tmp_path, config):
    refused = Gateway(tmp_path, model, config, {}, temporal.variables()).run("serve", "--port", free_port())
    assert (refused.returncode, "each replica's own folder" in refused.stderr) == (1, True)


def test_without_pgvector_the_words_are_searched(launch, temporal):
    env = temporal.variables() | LETTERS
    with psycopg.connect(env["NARTHEX_DATABASE_URL"]) as connection:  # a user who may not add an extension
        connection.execute(f"CREATE USER {(user := f'u{unique()}')}; GRANT ALL ON SCHEMA public TO {user}")
    gateway = launch({}, {}, env | {"NARTHEX_DATABASE_URL": env["NARTHEX_DATABASE_URL"].replace("test@", f"{user}@")})
    (receipt,) = gateway.add({"a.txt": "Some tea."})
    assert found(gateway, "tea") == ["Some tea."]
    assert "CREATE EXTENSION vector" in gateway.http.get("/api/search?q=tea&strategy=vector").json()["detail"]
    assert gateway.http.delete(f"/api/documents/{receipt['id']}").status_code == 200


def test_the_doctor_checks_both_servers(pair):
    said = pair[0].doctor()
    assert all(f"ok   {name}" in said for name in ("PostgreSQL", "pgvector", "Temporal")), said
    away = f"127.0.0.1:{free_port()}"
    ill = pair[0].run("doctor", NARTHEX_DATABASE_URL=f"postgresql://me@{away}/db", NARTHEX_TEMPORAL_ADDRESS=away)
    assert (ill.returncode, "FAIL PostgreSQL" in ill.stdout, "FAIL Temporal" in ill.stdout) == (1, True, True)


def test_an_installation_moves_to_a_cluster_and_back_by_a_backup(launch, temporal, tmp_path, line):
    gateway, cluster = launch(env=SQLITE | LETTERS), temporal.variables()
    gateway.ask("Olá \0 猫", "done")
    (receipt,) = gateway.add({"trip.txt": "A week in Zanzibar."})
    keep(gateway, "I live in Porto.")
    waiting = gateway.send(script(call(("t_write", {"line": line})))).until("run_waiting")
    before = gateway.get("/chats"), gateway.messages("done")

    def check(moved):
        assert (moved.messages("done"), moved.get("/api/audit/verify")["problem"]) == (before[1], None)
        assert (
            found(moved, "week", strategy="lexical") == found(moved, "a", strategy="vector") == ["A week in Zanzibar."]
        )
        assert "Porto" in recalled(moved)

    assert "Stop it first" in gateway.run("migrate", **cluster).stderr
    gateway.stop(signal.SIGTERM)
    assert "another secret key" in gateway.run("migrate", **cluster).stderr
    gateway.env |= cluster | {"NARTHEX_SECRET_KEY": (gateway.folder / ".narthex/secret").read_text()}
    hidden = (folder := gateway.folder / ".narthex/documents" / receipt["id"]).rename(tmp_path / "hidden")
    assert ("trip.txt" in gateway.run("migrate").stderr, gateway.sql("SELECT * FROM chats")) == (True, [])
    hidden.rename(folder)
    assert "chats: 2, documents: 1, memories: 1" in gateway.run("migrate").stdout
    assert "has data already" in gateway.run("migrate").stderr

    (gateway.folder / ".narthex").rename(tmp_path / "old")
    assert gateway.start().get("/chats") == before[0]
    check(gateway)
    gateway.decide({"request_id": waiting["request_ids"][0]})
    assert (gateway.attach(waiting["run_id"]).finish().last["status"], gateway.effects(line)) == ("completed", 1)
    assert gateway.run("backup", backup := tmp_path / "backup.tar.gz").returncode == 0
    gateway.stop()
    del gateway.env["NARTHEX_DATABASE_URL"], gateway.env["NARTHEX_TEMPORAL_ADDRESS"]
    assert "Restored" in gateway.run("restore", backup).stdout
    check(gateway.start())
