"""`mortal.py before|after --port N` serves a gateway that is killed at every commit with a new step boundary in it.

Each life is forked from one process that has done the imports, and adds a line to the file `lives`.
"""

import json
import os
import signal
import sys
from pathlib import Path

import app  # noqa: F401  # for its switches
from app.cli import serve
from app.db.writer import Writer

import mcp.client.session  # noqa: F401  # isort: skip
import pydantic_ai.models.openai  # noqa: F401  # isort: skip
import openai.resources.chat  # noqa: F401  # isort: skip

WHEN, PORT, LIVES = sys.argv[1], int(sys.argv[3]), Path("lives")
commit = Writer._commit


def commit_and_die(writer, jobs):
    lines = [line for job in jobs for write in job.writes for line in write.values.get("lines", "").splitlines()]
    boundaries = {f"{e['type']}:{e['step']}" for e in map(json.loads, lines) if e["type"].startswith("step_")}
    new = boundaries.difference(LIVES.read_text().split())
    if WHEN == "after" or not new:
        commit(writer, jobs)
    if new:
        with LIVES.open("a") as file:
            print(*new, file=file)
        os.kill(os.getpid(), signal.SIGKILL)


if __name__ == "__main__":
    Writer._commit = commit_and_die
    LIVES.touch()
    while child := os.fork():
        signal.signal(signal.SIGTERM, lambda *_: (os.kill(child, signal.SIGKILL), sys.exit()))
        if os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]) != -signal.SIGKILL:
            sys.exit(1)
    serve.run("127.0.0.1", PORT, demo=False)
