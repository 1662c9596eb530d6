import signal
import sqlite3
import sys
from collections import defaultdict
from contextlib import closing, suppress

import httpx2
import pytest

from tests.conftest import ROOT
from tests.support.gateway import eventually, unique
from tests.support.model import call, say

CONFIG = {
    "agents": {
        "manager": {"instructions": "You manage.", "delegates": ["clerk"]},
        "clerk": {"instructions": "You file."},
        "writer": {"instructions": "You sum up."},
    },
    "flows": {
        "inner": {"chain": [{"gate": "Go on?"}, {"parallel": ["manager", {"chain": [{"fill": "right"}, "clerk"]}]}]},
        "outer": {"chain": [{"parallel": ["inner", {"chain": [{"fill": "left"}, "clerk"]}]}, "writer"]},
    },
}


@pytest.mark.parametrize("when", ["before", "after"])
def test_a_kill_at_every_step_boundary_repeats_no_effect_and_no_finished_model_call(launch, mind, when):
    gateway = launch(CONFIG, command=[sys.executable, str(ROOT / "tests/support/mortal.py"), when])
    replies, repeated = defaultdict(list), []

    def marked(choose):
        """Each reply has its own mark, which shows whether the gateway has it on disk when it asks the same again."""

        def reply(asked):
            marks = replies[asked.text, len(asked.results)]
            with closing(sqlite3.connect(gateway.folder / ".narthex/narthex.db")) as db:
                stored = str([db.execute(f"SELECT * FROM {table}").fetchall() for table in ("journal", "messages")])
            repeated.extend(mark for mark in marks if mark in stored)
            marks.append(mark := unique())
            return say(mark) if asked.results or not choose else call(choose(asked), text=mark)

        return reply

    mind(
        {
            "You manage.": marked(lambda _: ("narthex_ask_clerk", {"task": "deep"})),
            "You file.": marked(lambda asked: ("t_write", {"line": asked.text})),
            "You sum up.": marked(None),
        }
    )

    with suppress(httpx2.TransportError):
        gateway.ask("Go.", agent="outer")

    def ended():
        with suppress(httpx2.TransportError):
            for request in gateway.get("/api/approvals")["items"]:
                gateway.decide(request)
            (run,) = gateway.get("/runs")["items"]
            return run["status"] not in ("running", "waiting") and run

    try:
        run = eventually(ended, 170)
        stream = gateway.attach(run["id"]).finish()
    finally:
        gateway.stop(signal.SIGTERM)
    assert (run["status"], repeated, len(replies)) == ("completed", [], 9), run
    boundaries = [f"{event['type']}:{event['step']}" for event in stream.events if event["type"].startswith("step_")]
    assert set(boundaries) <= set((gateway.folder / "lives").read_text().split())
    assert (len(boundaries), len(stream.of("approval_required"))) == (26, 4)
    outcomes = {e["step"]: e["status"] for e in stream.of("tool_result") if e["tool"] == "t_write"}
    for made in (event for event in stream.of("tool_call") if event["tool"] == "t_write"):
        allowed = {"success": [1], "unknown": [0, 1]}[outcomes[made["step"]]]
        assert gateway.effects(made["arguments"]["line"]) in allowed
    assert len(outcomes) == 3
