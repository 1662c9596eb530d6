"""The contract of a graph store, against each real one, and the graph as a whole."""

import os
import subprocess

import pytest

from app.knowledge.graph.cypher import open_graph
from app.knowledge.graph.ledger import Ledger
from app.knowledge.graph.schema import Edge, Node, Source
from tests.conftest import outside
from tests.support.catalogue import SUBJECTS, made_up, serving
from tests.support.gateway import eventually, free_port, listening

ODD = "'}) DETACH DELETE n //\"\\ \n$x 猫"
# No Neo4j is at hand. This empties the database that the variable names.
STORES = ["ladybug", "falkordb", *["neo4j"] * ("TEST_NEO4J_URL" in os.environ)]


needs_a_graph = pytest.mark.skipif("config.getoption('on') == 'cluster'", reason="a cluster has no graph by default")


@pytest.fixture(params=[pytest.param(store, marks=[needs_a_graph] * (store == "ladybug")) for store in STORES])
def place(request):
    if request.param == "falkordb":
        return "falkordb", request.getfixturevalue("falkordb")
    return request.param, os.environ.get("TEST_NEO4J_URL") if request.param == "neo4j" else None


@pytest.fixture
def falkordb(tmp_path):
    programs, port = outside("TEST_FALKORDB"), free_port()
    options = ["--port", str(port), "--bind", "127.0.0.1", "--save", "", "--loadmodule", programs / "falkordb.so"]
    with subprocess.Popen([programs / "redis-server", *options], cwd=tmp_path, stdout=subprocess.DEVNULL) as server:
        eventually(lambda: listening(port))
        yield f"redis://127.0.0.1:{port}"
        server.kill()


def symbol(name, holder="me", rank=0):
    return Node(f"symbol:{name}", holder, name, {"doc": ODD}, rank)


def calls(start, end, guessed=False):
    return Edge(f"symbol:{start}", f"symbol:{end}", "calls", guessed)


def test_a_store_keeps_replaces_and_walks(place, tmp_path):
    store = open_graph(*place, tmp_path)
    store.run("MATCH (n:Node) DETACH DELETE n")
    ledger = Ledger(store)

    def callers(name):
        found = ledger.walk(["me"], [f"symbol:{name}"], ["calls"], True, 5, 10)
        return [(node["name"], node["distance"], node["guessed"]) for node in found]

    one = Source("one", "1", [symbol("a"), symbol(ODD, rank=2), symbol("theirs", "you")], [calls("theirs", "a")])
    two = Source("two", "1", [symbol("b"), symbol("c")], [calls("b", "a", True), calls("c", "b"), calls("c", "none")])
    ledger.put("code", [one, two])
    assert ledger.find(["me"], ["symbol"], ODD[:20], 5) == [
        {"id": f"symbol:{ODD}", "kind": "symbol", "name": ODD, "doc": ODD, "rank": 2}
    ]
    assert callers("a") == [("b", 1, True), ("c", 2, True)]
    ledger.put("code", [Source("one", "2", [symbol("a", rank=1), symbol("d")], [calls("d", "a")])])
    ledger = Ledger(store)
    assert callers("a") == [("d", 1, False), ("b", 1, True), ("c", 2, True)]
    assert ledger.reconcile("code", {"one": "2", "new": "1"}) == ["new"]
    assert [node["name"] for node in ledger.find(["me", "you"], ["symbol"], "", 9)] == ["a", "d"]

    entity = Node("entity:x", "me", "X", {})
    ledger.put(
        "m",
        [
            Source(k, "1", [Node(f"memory:{k}", "me", "", {}), entity], [Edge(f"memory:{k}", entity.id, "mentions")])
            for k in "pq"
        ],
    )
    assert [bool(ledger.reconcile("m", kept) or ledger.get(["me"], [entity.id])) for kept in ({"p": "1"}, {})] == [
        True,
        False,
    ]
    with pytest.raises(ValueError, match="no edge 'calls' from a memory"):
        ledger.put("m", [Source("bad", "1", [], [Edge("memory:p", "symbol:a", "calls")])])


def test_the_registry_is_in_the_graph_of_a_gateway_on_each_store(place, launch):
    tools = serving("big", made_up(SUBJECTS[:3]))
    agents = {
        "far": {"a2a": "http://127.0.0.1:9/a2a"},
        "clerk": {"tools": "big_get_hotel", "delegates": ["far"], "skills": "debugging"},
    }
    tools["files"]["src/server.py"] = "def get_hotel(): ..."
    gateway = launch({"graph": {"store": place[0], "url": place[1]}, "agents": agents}, **tools)
    gateway.http.post("/api/code/repositories", json={"path": str(gateway.folder / "src")}).raise_for_status()
    assert gateway.get("/api/graph/specialists", q="Cancel my hotel")["items"][0]["name"] == "big_hotel"
    used = {node["id"] for node in gateway.get("/api/graph/node", id="agent:clerk")["out"]}
    assert used == {"tool:big_get_hotel", "peer:far", "skill:debugging"}
    (code,) = gateway.get("/api/graph/node", id="tool:big_get_hotel")["out"]
    assert (code["file"], code["guessed"]) == ("src/server.py", True)


@needs_a_graph
def test_a_damaged_graph_stops_no_chat_and_is_made_again(launch):
    gateway = launch(files={"src/a.py": "def f(): ...\ndef g(): f()"})
    gateway.http.post("/api/memories", json={"text": "I live in Porto."})
    gateway.http.post("/api/code/repositories", json={"path": str(gateway.folder / "src")})
    gateway.get("/api/graph/entity", name="Porto")
    gateway.stop()
    for file in gateway.folder.glob(".narthex/graph/*"):
        file.write_bytes(b"\xff" * 50_000)
    assert gateway.start().output("assistant", "Hello") == "ok"
    assert [memory["text"] for memory in gateway.get("/api/graph/entity", name="Porto")["memories"]] == [
        "I live in Porto."
    ]
    assert [node["name"] for node in gateway.get("/api/code/callers", name="f")["items"]] == ["g"]
