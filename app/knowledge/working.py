"""A worker's side: each line that it reads is a job, and each line that it writes is an outcome."""

import gc
import json
import os
import sys
import threading
from collections.abc import Callable, Mapping
from queue import SimpleQueue
from typing import Any

from app.core.encoding import dumps


class WorkFailed(Exception):
    """Its text is the cause, for the user."""


def _listen(jobs: SimpleQueue[str]) -> None:
    for line in sys.stdin:
        jobs.put(line)
    os._exit(0)  # the gateway has gone, even if a job is under way


def serve(functions: Mapping[str, Callable[..., Any]]) -> None:
    os.nice(10)
    gc.set_threshold(100_000)  # a job makes many objects that last
    outcomes, jobs = os.fdopen(os.dup(1), "w", encoding="utf-8"), SimpleQueue[str]()
    os.dup2(2, 1)  # libraries print
    threading.Thread(target=_listen, args=(jobs,), daemon=True).start()
    while True:
        name, *arguments = json.loads(jobs.get())
        try:
            outcome = {"result": functions[name](*arguments)}
        except Exception as error:
            outcome = {"cause": str(error) if isinstance(error, WorkFailed) else f"it failed ({error!r:.300})"}
        print(dumps(outcome), file=outcomes, flush=True)
