"""Processes for work in which a library may hang or crash, where that harms nothing else."""

import asyncio
import json
import sys
from asyncio.subprocess import DEVNULL, PIPE, Process
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

import psutil

import app
from app.core.encoding import dumps
from app.knowledge.working import WorkFailed

MOST_BYTES = 4 * 2**30
ROOT = Path(app.__file__).parent.parent
START = f"import sys; sys.path.append({str(ROOT)!r}); import importlib; importlib.import_module(sys.argv[1]).main()"
PASSED_ON = ("PATH", "HOME", "TMPDIR", "TESSDATA_", "HF_", "XDG_", "SSL_", "LD_", "HTTPS_PROXY", "https_proxy")


class WorkerEnded(WorkFailed):
    pass


class Workers:
    def __init__(self, module: str, environment: Mapping[str, str], at_once: int, idle_seconds: float) -> None:
        self._module, self._environment, self._idle_seconds = module, environment, idle_seconds
        self._turns = asyncio.Semaphore(at_once)
        self._idle: dict[Process, asyncio.TimerHandle] = {}

    async def do(self, seconds: float, *job: Any) -> Any:
        """The job is the name of a function that the module serves, and its arguments."""
        async with self._turns:
            worker = await self._take()
            try:
                outcome = await self._follow(worker, job, seconds)
            except BaseException:
                self._end(worker)
                raise
            self._idle[worker] = asyncio.get_running_loop().call_later(self._idle_seconds, self._end, worker)
        if "cause" in outcome:
            raise WorkFailed(outcome["cause"])
        return outcome["result"]

    async def _take(self) -> Process:
        while self._idle:
            worker, timer = self._idle.popitem()
            timer.cancel()
            if worker.returncode is None:
                return worker
        env = {name: value for name, value in self._environment.items() if name.startswith(PASSED_ON)}
        return await asyncio.create_subprocess_exec(
            *(sys.executable, "-P", "-c", START, self._module),
            stdin=PIPE,
            stdout=PIPE,
            stderr=DEVNULL,
            env=env | {"PYTHONUTF8": "1"},
            limit=2**28,
            start_new_session=True,  # or Ctrl-C would fail a file that should go on at the next start
        )

    async def _follow(self, worker: Process, job: Any, seconds: float) -> Any:
        assert worker.stdin and worker.stdout
        worker.stdin.write(f"{dumps(job)}\n".encode())
        answer, deadline = asyncio.create_task(worker.stdout.readline()), asyncio.get_running_loop().time() + seconds
        while not (await asyncio.wait([answer], timeout=0.2))[0]:
            if asyncio.get_running_loop().time() > deadline:
                raise WorkFailed(f"it took over {seconds:g} s")
            with suppress(psutil.Error):
                if psutil.Process(worker.pid).memory_info().rss > MOST_BYTES:
                    raise WorkFailed(f"it took over {MOST_BYTES // 2**30} GB of memory")
        if not answer.result():
            raise WorkerEnded(f"the process that worked on it ended, with the code {await worker.wait()}")
        return json.loads(answer.result())

    def _end(self, worker: Process) -> None:
        self._idle.pop(worker, None)
        with suppress(ProcessLookupError):
            worker.kill()

    async def close(self) -> None:
        for worker in list(self._idle):
            self._end(worker)
            await worker.wait()
