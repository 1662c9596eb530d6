"""Runs one command in a sandbox, within its limits, and leaves no process behind."""

import asyncio
import math
import shutil
import subprocess
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory

import psutil

from app.core.errors import Unavailable
from app.sandbox.jails import JAILS, Mount, Plan, arranged, system_mounts
from app.sandbox.spec import SandboxSpec

STARTED = b"sandbox started\n"
# Firejail, for one, runs a command bare when it thinks that it is in a sandbox already. So look for the host's /tmp.
PROLOGUE = """\
if [ -e "$1" ]; then echo "it does not hide the host" >&2; exit 1; fi
ulimit -d "$2"; ulimit -c 0; folders=$3 seconds=$4; cd "$5" || exit; shift 5; echo sandbox started
exec env -i PATH="$folders" HOME=/tmp LANG=C.UTF-8 PYTHONUNBUFFERED=1 timeout -s KILL "$seconds" "$@" 2>&1
"""
PATH = ("/usr/local/bin", "/usr/bin", "/bin")
ENGINE_VARIABLES = ("PATH", "HOME", "XDG_", "DOCKER_", "CONTAINER", "DBUS_SESSION_BUS_ADDRESS")
WATCH_SECONDS = 0.1
SPARE_SECONDS = 3


@dataclass
class Outcome:
    output: str
    code: int | None
    limit: str | None
    """The one that it was stopped at."""


@dataclass
class Sandbox:
    spec: SandboxSpec
    environment: Mapping[str, str]

    def program(self) -> str:
        if not (found := shutil.which(name := JAILS[self.spec.kind].program)):
            raise Unavailable(f"The sandbox's program, {name}, is not installed. Install it, or change sandbox.kind.")
        return found

    def has(self, program: str) -> bool:
        """What an image holds can't be seen from here."""
        return JAILS[self.spec.kind].container or bool(shutil.which(program, path=self._path))

    @property
    def _path(self) -> str:
        return ":".join([*self.spec.path, *PATH])

    async def run(self, command: Sequence[str], stdin: str, mounts: Sequence[Mount], cwd: Path) -> Outcome:
        spec, jail = self.spec, JAILS[self.spec.kind]
        with TemporaryDirectory(prefix="narthex-", dir="/tmp") as name:
            plan = Plan(spec, mounts, cwd, Path(name))
            line = await asyncio.to_thread(self._command_line, plan)
            # The sandbox's first process can be read from inside it, environment and all.
            kept = {k: v for k, v in self.environment.items() if jail.container and k.startswith(ENGINE_VARIABLES)}
            pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
            process = await asyncio.create_subprocess_exec(*line, *command, env=kept, start_new_session=True, **pipes)  # type: ignore[arg-type]
            try:
                return await self._follow(process, stdin)
            finally:
                await asyncio.shield(self._end(process, plan, kept))

    def _command_line(self, plan: Plan) -> list[str]:
        spec, jail = self.spec, JAILS[self.spec.kind]
        (plan.scratch / "file").touch()
        (plan.scratch / "folder").mkdir()
        plan.mounts = arranged(plan.mounts, [] if jail.container else system_mounts())
        # The timeout inside is for when the gateway has been killed.
        limits = spec.memory_mb * 1024, self._path, math.ceil(spec.seconds) + SPARE_SECONDS
        prologue = ["/bin/sh", "-c", PROLOGUE, "sh", *map(str, (plan.scratch / "file", *limits, plan.cwd))]
        return [self.program(), *jail.arguments(plan), *prologue]

    async def _follow(self, process: asyncio.subprocess.Process, stdin: str) -> Outcome:
        assert process.stdin
        if not process.stdin.is_closing():  # as it is if the process has ended already
            process.stdin.write(stdin.encode())
        process.stdin.close()
        output = bytearray()
        tasks = [asyncio.create_task(self._read(process, output)), asyncio.create_task(self._watch(process.pid))]
        try:
            done, _ = await asyncio.wait(tasks, timeout=self.spec.seconds, return_when=asyncio.FIRST_COMPLETED)
        finally:
            for task in tasks:
                task.cancel()
        limit = done.pop().result() if done else f"time limit of {self.spec.seconds:g} s"
        complaint, started, said = output.partition(STARTED)
        if not started and not limit:
            reason = complaint.decode(errors="replace").strip()[-500:]
            raise Unavailable(f"The sandbox, {self.spec.kind}, did not start, so nothing was run: {reason}")
        return Outcome(said[: self.spec.output_bytes].decode(errors="replace"), process.returncode, limit)

    async def _read(self, process: asyncio.subprocess.Process, output: bytearray) -> str | None:
        assert process.stdout
        while data := await process.stdout.read(2**16):
            output += data
            if len(output) > self.spec.output_bytes + len(STARTED):
                return f"output limit of {self.spec.output_bytes} bytes"
        await process.wait()
        return None

    async def _watch(self, pid: int) -> str:
        """The kernel limits each process, but not how many there are or what they use together."""
        while True:
            await asyncio.sleep(WATCH_SECONDS)
            if JAILS[self.spec.kind].container:
                continue
            family = await asyncio.to_thread(_family, pid)
            if len(family) > self.spec.processes:
                return f"limit of {self.spec.processes} processes"
            if await asyncio.to_thread(_outgrows, family, self.spec.memory_bytes):
                return f"memory limit of {self.spec.memory_mb} MB"

    async def _end(self, process: asyncio.subprocess.Process, plan: Plan, environment: Mapping[str, str]) -> None:
        if process.returncode is not None:
            return
        await asyncio.to_thread(_kill, process.pid)
        if JAILS[self.spec.kind].container:
            for order in (["kill"], ["rm", "--force"]):
                line = [self.program(), *order, plan.scratch.name]
                await asyncio.to_thread(subprocess.run, line, env=environment, capture_output=True, check=False)
        await process.communicate()


def _family(pid: int) -> list[psutil.Process]:
    try:
        first = psutil.Process(pid)
        return [first, *first.children(recursive=True)]
    except psutil.Error:
        return []


def _outgrows(family: Sequence[psutil.Process], limit: int) -> bool:
    """The exact count, which shares out the pages that processes have in common, is slow."""
    return all(sum(_size(member, exact) for member in family) > limit for exact in (False, True))


def _size(member: psutil.Process, exact: bool) -> int:
    with suppress(psutil.Error):
        with suppress(psutil.AccessDenied):
            if exact:
                return member.memory_full_info().pss
        return member.memory_info().rss
    return 0


def _kill(pid: int) -> None:
    """Among them is the first of the sandbox's own processes, whose end takes any that were missed."""
    for member in _family(pid):
        with suppress(psutil.Error):
            member.kill()
