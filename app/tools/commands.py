"""The tools that run a shell command or full Python in the sandbox."""

import asyncio
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

from pydantic_ai import ToolFailed

from app.core.encoding import Json, digest
from app.core.errors import Unavailable
from app.core.run import Run
from app.sandbox.jails import Mount
from app.sandbox.process import Outcome, Sandbox
from app.tools.own import TEXT, own_tool, text
from app.tools.tool import Invocation, Tool
from app.tools.workspace.fence import Fence
from app.tools.workspace.folder import Folder

LONGEST_COMMAND = 30_000  # the kernel takes an argument of 128 KiB
COMMAND = text("For /bin/sh.", maxLength=LONGEST_COMMAND)
AT_ONCE = 8


@dataclass
class Commands:
    sandbox: Sandbox
    workspace: Folder | None
    fence: Fence
    readable: Sequence[Path]
    hidden: Sequence[Path]
    _turns: asyncio.Semaphore = field(default_factory=lambda: asyncio.Semaphore(AT_ONCE), init=False)

    @property
    def tools(self) -> list[Tool]:
        spec, root = self.sandbox.spec, self.workspace and str(self.workspace.root)
        terms = (
            f"in a sandbox with {'the' if spec.network else 'no'} network, for up to {spec.seconds:g} s. "
            f"{'It starts in the workspace, where .git is read-only. Nothing else' if root else 'Nothing'} "
            "that it writes or starts is kept."
        )
        fields = self.fields | {"capabilities": ("shell",)}
        return [
            own_tool("run_command", f"Run a shell command {terms}", self._shell, {"command": COMMAND}, **fields),
            own_tool("run_python", f"Run a program in full Python {terms}", self._python, {"code": TEXT}, **fields),
        ]

    @property
    def fields(self) -> Json:
        """Those of any tool that works in the sandbox."""
        root = self.workspace and str(self.workspace.root)
        return {"origin": digest(root, self.sandbox.spec.model_dump()), "narrow": self._narrow}

    async def _narrow(self, tool: Tool, _run: Run, arguments: Json) -> Tool:
        if (
            "\0" in f"{arguments.get('command')}{arguments.get('test_command')}"
        ):  # it would end there, and do something else than was approved
            raise ToolFailed("Nothing was run, as a command can't hold a NUL.")
        try:
            await asyncio.to_thread(self.sandbox.program)
        except Unavailable as error:
            raise ToolFailed(f"Nothing was run. {error}") from None
        return tool

    async def _shell(self, invocation: Invocation, command: str) -> str:
        return await self._call(invocation, ["/bin/sh", "-c", command], "")

    async def _python(self, invocation: Invocation, code: str) -> str:
        return await self._call(invocation, ["python3", "-"], code)

    async def _call(self, invocation: Invocation, command: Sequence[str], stdin: str) -> str:
        outcome = await self.carry_out(invocation, command, stdin)
        return f"[Exit code {outcome.code}.]\n" * bool(outcome.code) + outcome.output or "[Exit code 0, no output.]"

    async def carry_out(
        self,
        invocation: Invocation,
        command: Sequence[str],
        stdin: str,
        needed: Sequence[Path] = (),
        writes: bool = True,
    ) -> Outcome:
        """`needed` are further folders for it to read."""
        read_only = [*needed, *([self.workspace.root] if self.workspace and not writes else [])]
        try:
            async with self._turns:
                await invocation.begin()
                outcome = await self.run(command, stdin, read_only)
        except (Unavailable, OSError) as error:
            raise ToolFailed(str(error)) from None
        if outcome.limit:
            raise ToolFailed(
                f"It was stopped at the {outcome.limit}, and may have done part of its work.\n{outcome.output}"
            )
        return outcome

    async def run(self, command: Sequence[str], stdin: str = "", read_only: Sequence[Path] = ()) -> Outcome:
        mounts = [Mount(path, "read") for path in (*self.readable, *read_only)]
        mounts += [Mount(path, "none") for path in self.hidden]
        if not self.workspace:
            return await self.sandbox.run(command, stdin, mounts, Path("/tmp"))
        fencing = asyncio.ensure_future(asyncio.to_thread(self.fence.put_up, self.workspace))
        try:
            fenced, writes = await asyncio.shield(fencing), self.workspace.root not in read_only
            mounts += [mount for mount in fenced if writes or mount.access != "write"]
            return await self.sandbox.run(command, stdin, mounts, self.workspace.root)
        finally:
            await asyncio.shield(self._take_down(fencing))

    async def _take_down(self, fencing: asyncio.Future[list[Mount]]) -> None:
        await asyncio.wait([fencing])
        await asyncio.to_thread(self.fence.take_down)
