"""Data that a release stored opens whole in this one."""

import sqlite3
from contextlib import closing

from alembic import command
from alembic.config import Config
from sqlalchemy import create_engine

from tests.support.model import call, script


def test_a_waiting_run_of_the_first_schema_goes_on(launch, chat, line):
    gateway = launch()
    gateway.ask("hi", chat)
    request = gateway.send(script(call(("t_write", {"line": line}))), chat).until("run_waiting")
    before = gateway.messages(chat)
    gateway.stop()

    newest = (gateway.folder / ".narthex").rename(gateway.folder / "newest") / "narthex.db"
    (oldest := gateway.folder / ".narthex/narthex.db").parent.mkdir()
    config = Config()
    config.set_main_option("script_location", "app.db:migrations")
    with (engine := create_engine(f"sqlite:///{oldest}")).begin() as config.attributes["connection"]:
        command.upgrade(config, "0001")
    engine.dispose()
    with closing(sqlite3.connect(oldest)) as db, db:
        db.execute("ATTACH ? AS newest", [str(newest)])
        for (table,) in db.execute(
            "SELECT name FROM sqlite_master WHERE type = 'table' AND name != 'alembic_version'"
        ).fetchall():
            columns = ", ".join(f'"{column[1]}"' for column in db.execute(f"PRAGMA main.table_info({table})"))
            db.execute(f"INSERT INTO main.{table} SELECT {columns} FROM newest.{table}")
        db.execute("UPDATE main.requests SET question = json_remove(question, '$.key')")

    assert gateway.start().messages(chat) == before
    assert [found["id"] for found in gateway.get("/chats", q="T_WRITE ok")["items"]] == [chat]
    assert all(run["updated_at"] == run["created_at"] for run in gateway.get("/runs")["items"])
    gateway.decide({"request_id": request["request_ids"][0]})
    assert gateway.attach(request["run_id"]).finish().last["output"] == f"did {line}"
