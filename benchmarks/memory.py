"""Recall among many memories, through the API: `python -m benchmarks.memory FOLDER`. They are kept in FOLDER."""

import random
import sqlite3
import sys
import time
from contextlib import closing
from itertools import pairwise
from pathlib import Path

from app.core.encoding import new_id
from app.knowledge.memory.memory import Viewer
from benchmarks.documents import milliseconds, serving, sources, timed
from benchmarks.protocols import cpu_seconds

MEMORIES = 100_000
FIELDS = (
    "id, line, text, holder, created_at, updated_at, owner, scope, kind, subject, entities, importance, pinned, asked"
)


def sentences() -> list[str]:
    """Lines of prose from the installed Python sources and, as those are too few, pairs of them."""
    lines = (line.strip(' "#') for file in sources() for line in file.read_text(errors="ignore").splitlines())
    prose = (line for line in lines if 6 < len(line.split()) < 16 and line.replace(" ", "").strip(".,").isalpha())
    found = sorted(set(prose))
    random.Random(0).shuffle(found)
    return [*found, *map(" ".join, pairwise(found))][: MEMORIES + 200]


def main(folder: Path) -> None:
    folder.mkdir(exist_ok=True)
    texts = sentences()
    with serving(folder) as gateway, closing(sqlite3.connect(folder / ".narthex/narthex.db")) as db:
        if not gateway.get("/api/memories")["items"]:
            rows = [
                (id := new_id(), id, text, Viewer("admin").holder("owner"), *[time.time()] * 2) for text in texts[200:]
            ]
            with db:
                values = "?, ?, ?, ?, ?, ?, 'admin', 'owner', 'fact', '', '[]', 0.5, 0, 1"
                db.executemany(f"INSERT INTO memories ({FIELDS}) VALUES ({values})", rows)
        print(f"The first recall after a start: {timed(gateway.restart().get, '/api/memories', q='warm up'):.1f} s")
        while db.execute("SELECT count(*) FROM memories WHERE vector IS NULL").fetchone()[0]:
            time.sleep(5)
        time.sleep(10)
        times = [timed(gateway.get, "/api/memories", q=query, limit=10) for query in texts[:200]]
        print(f"Recall among {len(texts) - 200}: {milliseconds(times)}")
        before = cpu_seconds(gateway)
        for query in texts[:100]:
            gateway.ask(query)
        print(f"A turn: {(cpu_seconds(gateway) - before) * 10:.1f} ms of CPU")


if __name__ == "__main__":
    main(Path(sys.argv[1]))
