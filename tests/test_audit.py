"""The audit record, and the export, erasure, retention and backup of what it tells of."""

import json
import random
import shutil
import tarfile
import time

import pytest

from app.db.tables import metadata
from tests.support.gateway import eventually, unique
from tests.support.model import call, say, script

SECRET = "Zanzibar"


def record_of(gateway):
    return [json.loads(line) for line in gateway.run("audit", "export").stdout.splitlines()]


def busy_day(owner):
    stream = owner.send(script(call(("t_write", {"line": SECRET})), say(f"Done in {SECRET}")), "chat")
    owner.decide(stream.until("approval_required"), arguments={"line": f"{SECRET}!"}, remember={"scope": "owner"})
    stream.finish()
    owner.add({"trip.txt": f"A week in {SECRET}."})
    owner.post("/api/memories", text=f"I was in {SECRET}.")
    owner.post("/api/schedules", name=SECRET, cron="@yearly", query=SECRET)
    owner.send(script(call(("t_ask", {"about": SECRET}))), "waiting").until("run_waiting")


def test_it_tells_who_did_what_and_outlasts_their_erasure(launch):
    gateway = launch()
    owner, other = gateway.member(name="support"), gateway.member()
    busy_day(owner)
    other.ask("Hi", "chat")
    owner.http.get("/api/graph/entity", params={"name": SECRET})
    gateway.post("/mcp/reload")
    rows = [json.loads(line) for line in gateway.run("owners", "export", "support").stdout.splitlines()]
    having = {row["table"] for row in rows if SECRET in json.dumps(row)}
    assert having == {"messages", "documents", "runs", "requests", "memories", "schedules"}
    assert [row["passages"] for row in rows if row["table"] == "documents"] == [[f"A week in {SECRET}."]]
    assert {row["owner"] for row in rows} == {"support"} and not any("hash" in row for row in rows)

    assert gateway.run("owners", "erase", "support").returncode == 1
    assert gateway.run("owners", "erase", "support", "--yes").returncode == 0
    assert (gateway.stores(SECRET), owner.http.get("/chats").status_code, len(other.messages("chat"))) == ([], 401, 2)
    assert [gateway.http.delete(f"/api/owners/{name}").status_code for name in ("support", "suport")] == [404, 404]
    assert SECRET not in str([gateway.sql(f"SELECT * FROM {table}") for table in metadata.tables])
    assert gateway.get("/api/usage")["total"]["model_calls"] == 4
    assert "support" not in json.dumps(gateway.get("/api/usage", by="owner"))

    record = record_of(gateway)
    told = [(row["kind"], row["actor"]) for row in record]
    assert [kind for kind, actor in told if actor == "support"][:9] == [
        *("run_started", "tool_call", "approval_required", "approval_resolved", "grant_added", "effect_begun"),
        *("tool_result", "run_finished", "schedule_added"),
    ]
    assert [kind for kind, actor in told if actor == "admin"] == [
        *("key_created", "key_created", "config_loaded", "owner_exported", "owner_erased")
    ]
    made, asked, edited = (row["arguments"] for row in record[4:7])
    assert made == asked != edited
    assert (SECRET in json.dumps(record), gateway.run("audit", "verify").returncode) == (False, 0)


def test_any_edit_removal_or_truncation_is_found(launch):
    gateway, choose = launch(), random.Random(9)
    for _ in range(4):
        gateway.use("t_read")
    head = gateway.run("audit", "verify").stdout.strip()
    last = int(head.partition(":")[0])
    gateway.sql("CREATE TABLE intact AS SELECT * FROM audit")
    harms = [
        "DELETE FROM audit",
        "UPDATE audit SET at = at + 1",
        *(f"UPDATE audit SET {column} = {column} || '1'" for column in ("kind", "actor", "facts", "hash")),
    ]
    for harm, number in [*((harm, choose.randrange(1, last)) for harm in harms * 3), (harms[0], 1), (harms[4], last)]:
        gateway.sql(f"{harm} WHERE number = ?", number)
        assert f"Row {number} " in gateway.get("/api/audit/verify")["problem"], harm
        gateway.sql("DELETE FROM audit WHERE number = ?", number)
        gateway.sql("INSERT INTO audit SELECT * FROM intact WHERE number = ?", number)
    gateway.sql("DELETE FROM audit WHERE number > ?", last - 2)
    assert (gateway.run("audit", "verify").returncode, gateway.run("audit", "verify", "--head", head).returncode) == (
        0,
        1,
    )
    gateway.use("t_read")
    assert "not the one" in gateway.get("/api/audit/verify", head=head)["problem"]


def test_what_is_old_is_deleted_unless_it_waits_or_is_pinned(launch):
    gateway = launch({"retention": {"chat_days": 1, "document_days": 1, "memory_days": 1, "usage_days": 31}})
    busy_day(gateway)
    gateway.ask(f"Where is {(old := unique())}?", "old")
    gateway.http.get("/api/graph/runs")
    pinned = gateway.post("/api/memories", text="Keep this.", pinned=True)
    for table, column in (("chats", "updated_at"), ("documents", "created_at"), ("memories", "updated_at")):
        gateway.sql(f"UPDATE {table} SET {column} = ?", time.time() - 2 * 86_400)
    gateway.sql("UPDATE spending SET day = '2020-01-01'")
    gateway.restart().ask("Hi", "fresh")
    eventually(lambda: gateway.sql("SELECT 1 FROM audit WHERE kind = 'retention_applied'"))
    assert {chat["id"] for chat in gateway.get("/chats")["items"]} == {"waiting", "fresh"}
    assert [memory["id"] for memory in gateway.get("/api/memories")["items"]] == [pinned["id"]]
    assert (gateway.get("/api/documents")["items"], len(gateway.get("/api/usage")["items"])) == ([], 1)
    assert [file for file in gateway.stores(old) if "graph" in file] == []


def test_a_restored_backup_serves_the_same_and_asks_before_any_write(launch, model, tmp_path):
    old, hold, (waiting, allowed, approved) = launch(), unique(), (unique() for _ in range(3))
    owner = old.member()
    owner.add({"trip.txt": f"A week in {SECRET}."})
    owner.ask("Hi", "done")
    request = owner.send(script(call(("t_write", {"line": waiting})))).until("approval_required")
    going = owner.send(script(call(("t_read", {}), ("t_allowed", {"line": allowed}), hold=hold)))
    going.until("tool_call_delta")
    decided = owner.send(script(call(("t_write", {"line": approved})))).until("approval_required")
    old.sql(
        'UPDATE requests SET open = false, decision = \'{"verdict": "approve"}\' WHERE id = ?', decided["request_id"]
    )
    old.sql("UPDATE runs SET status = 'running' WHERE id = ?", decided["run_id"])
    backup = tmp_path / "backup.tar.gz"
    assert old.run("backup", backup).returncode == 0
    chats = owner.get("/chats"), owner.messages("done")
    old.stop()
    model.holds[hold].set()

    new = launch()
    assert "Another Narthex" in new.run("restore", backup, "--replace").stderr
    new.stop()
    refused = new.run("restore", backup, "--replace", NARTHEX_SECRET_KEY="another key " * 3)
    assert ("another secret key" in refused.stderr, new.sql("SELECT * FROM chats")) == (True, [])
    assert "--replace" in new.run("restore", backup).stderr
    assert "ask before they write: 3" in new.run("restore", backup, "--replace").stdout
    owner = new.start().using(owner.token)
    assert {chat["id"] for chat in owner.get("/chats")["items"]} == {chat["id"] for chat in chats[0]["items"]}
    assert owner.messages("done") == chats[1]
    assert owner.search("week")[0]["document"] == "trip.txt"
    requests = eventually(lambda: len(found := owner.get("/api/approvals")["items"]) == 3 and found)
    assert all("restored from a backup" in one["message"] for one in requests)
    assert request["request_id"] in [one["request_id"] for one in requests]
    assert not (new.folder / "effects").exists()
    for one in requests:
        owner.decide(one)
        assert owner.attach(one["run_id"]).finish().last["status"] == "completed"
    assert [new.effects(line) for line in (waiting, allowed, approved)] == [1, 1, 1]
    assert new.run("audit", "verify").returncode == 0


@pytest.mark.parametrize("harm", ["cut", "text", "foreign"])
def test_a_bad_backup_is_refused_and_changes_nothing(launch, tmp_path, harm):
    gateway, backup = launch(), tmp_path / "backup.tar.gz"
    gateway.ask("Hi", "kept")
    gateway.run("backup", backup)
    gateway.stop()
    backup.write_bytes(backup.read_bytes()[:-6] if harm == "cut" else b"Hello")
    if harm == "foreign":
        with tarfile.open(backup, "w") as archive:
            archive.add(gateway.folder / "mcp.json", "../mcp.json")
    assert "is not a whole backup" in gateway.run("restore", backup, "--replace").stderr
    assert len(gateway.start().messages("kept")) == 2


def test_a_backup_that_fails_is_not_recorded_as_made(on_sqlite, launch):
    gateway = launch()
    (receipt,) = gateway.add({"a.txt": "Text."})
    shutil.rmtree(gateway.folder / ".narthex/documents" / receipt["id"])
    assert "missing" in gateway.run("backup").stderr
    assert "backup_made" not in [row["kind"] for row in record_of(gateway)]
    gateway.stop()
    shutil.rmtree(gateway.folder / ".narthex")
    assert ("There is no" in gateway.run("backup").stderr, list(gateway.folder.glob("*.tar.gz*"))) == (True, [])
