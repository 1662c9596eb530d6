"""The tools that read, search and change the workspace's files."""

import asyncio
import io
import mimetypes
import sys
from collections.abc import Awaitable, Callable
from dataclasses import replace
from importlib import import_module
from pathlib import Path
from typing import Any

from pydantic_ai import BinaryContent, ToolFailed

from app.core.encoding import Json, digest
from app.core.loading import importing
from app.core.outputs import readable
from app.core.run import Run
from app.tools.own import TEXT, own_tool, text
from app.tools.tool import Invocation, Tool
from app.tools.workspace.fence import Fence
from app.tools.workspace.folder import Folder, Refused

PATH = text("From the top of the workspace.")
LINES = 2000


class Files:
    def __init__(self, folder: Folder, fence: Fence) -> None:
        self.folder, self._fence = folder, fence
        self._writing = asyncio.Lock()

    @property
    def tools(self) -> list[Tool]:
        reading: Json = {"capabilities": ("files",), "origin": digest(str(self.folder.root)), "read_only": True}
        writing: Json = reading | {"read_only": False, "narrow": self._narrow}
        start = {"type": "integer", "minimum": 1, "default": 1, "description": "The first line to read."}
        return [
            own_tool(
                "read_file",
                "Read a text file, an image or a PDF in the workspace, or list a folder.",
                self._read,
                {"path": PATH, "start": start, "lines": {"type": "integer", "minimum": 1, "default": LINES}},
                **reading,
            ),
            own_tool(
                "search_files",
                "Find files in the workspace by name, or lines in them by pattern. What git ignores is passed over.",
                self._search,
                {
                    "pattern": text(
                        "A regular expression, with no lookaround. Leave it out to get only names.", default=""
                    ),
                    "glob": text("Such as *.py or docs/**.", default=""),
                    "path": PATH | {"default": "."},
                },
                **reading,
            ),
            own_tool(
                "write_file",
                "Create a text file in the workspace, or replace all of one.",
                self._write,
                {"path": PATH, "content": TEXT},
                **writing,
            ),
            own_tool(
                "edit_file",
                "Replace a piece of a text file in the workspace.",
                self._edit,
                {
                    "path": PATH,
                    "old": text("The exact text. It must occur once, unless `all` is set.", minLength=1),
                    "new": TEXT,
                    "all": {"type": "boolean", "default": False},
                },
                **writing,
            ),
        ]

    def writer(self, tool: Tool) -> Tool:
        """The tool, for one that writes to its `path`. It is given where that leads."""
        return replace(tool, narrow=self._narrow, origin=digest(tool.origin, str(self.folder.root)))

    async def _narrow(self, tool: Tool, _run: Run, arguments: Json) -> Tool:
        """The write is bound to where the path leads now, which is what the rules are shown."""
        real = await off_loop(self.folder.locate, arguments["path"])

        def invoke(invocation: Invocation) -> Awaitable[Any]:
            assert tool.invoke
            return tool.invoke(replace(invocation, arguments=invocation.arguments | {"path": real}))

        if await off_loop(self.folder.guards, real):
            return replace(tool, invoke=invoke, always_asks=True, origin=digest(str(real)))
        return replace(tool, invoke=invoke)

    async def _read(self, invocation: Invocation, path: str, start: int, lines: int) -> Any:
        if invocation.in_script and invocation.arguments.keys() == {"path"}:
            return await off_loop(self._exactly, path)
        return await off_loop(show, self.folder, path, int(start), int(lines))

    def _exactly(self, path: str) -> str:
        """A script may write it back, so nothing is cut or tidied."""
        if (real := self.folder.locate(path)).is_dir():
            return str(show(self.folder, path, lines=sys.maxsize))
        return self.folder.read_text(real, "utf-8")

    async def _search(self, _invocation: Invocation, pattern: str, glob: str, path: str) -> Any:
        finding = await importing(lambda: import_module("app.tools.workspace.finding"))
        return await off_loop(lambda: finding.search(self.folder, self.folder.locate(path), glob, pattern))

    async def _write(self, invocation: Invocation, real: Path, content: str) -> str:
        return f"Wrote {await self.save(invocation, real, content)}."

    async def save(self, invocation: Invocation, real: Path, content: str) -> str:
        """Gives its name from the top of the workspace."""
        async with self._writing:
            await invocation.begin()
            await off_loop(self._store, real, content.encode())
        return str(real.relative_to(self.folder.root))

    async def _edit(self, invocation: Invocation, real: Path, old: str, new: str, everywhere: bool) -> str:
        async with self._writing:
            # In bytes, so that all else stays as it is, whatever its encoding.
            data, before, after = await off_loop(self.folder.read, real), old.encode(), new.encode()
            if b"\r\n" in data and (b"\n" not in before or before not in data):
                before, after = (part.replace(b"\r\n", b"\n").replace(b"\n", b"\r\n") for part in (before, after))
            if (count := data.count(before)) != 1 and not (count and everywhere):
                raise ToolFailed(f"Nothing was changed, as `old` occurs {count} times in the file.")
            await invocation.begin()
            await off_loop(self._store, real, data.replace(before, after))
        return f"Changed {real.relative_to(self.folder.root)} in {count} place{'s' * (count > 1)}."

    def _store(self, real: Path, data: bytes) -> None:
        with self._fence.standing() as commands_run:
            (self.folder.overwrite if commands_run and self.folder.guards(real) else self.folder.write)(real, data)


def show(folder: Folder, path: str, start: int = 1, lines: int = LINES) -> str | BinaryContent:
    if (real := folder.locate(path)).is_dir():
        found = [f"{entry.name}{'/' * is_folder}\n" for entry, is_folder in folder.entries(real)]
    else:
        data, media_type = folder.read(real), mimetypes.guess_type(real.name)[0] or ""
        if b"\0" in data or media_type in ("application/pdf", "image/jpeg", "image/gif"):
            if not media_type or media_type.startswith("text/"):
                raise Refused(f"{path} is not text in UTF-8")
            return readable(data, media_type)
        found = io.StringIO(data.decode("utf-8-sig", "replace"), newline=None).readlines()
    end = start - 1 + lines
    more = f"[These are lines {start} to {end} of {len(found)}.]" * (end < len(found))
    return "".join(found[start - 1 : end]) + more or f"[It has {len(found)} lines.]"


async def off_loop(work: Callable[..., Any], *arguments: Any) -> Any:
    try:
        return await asyncio.to_thread(work, *arguments)
    except OSError as error:
        raise ToolFailed(
            f"{f'{error.filename2 or error.filename}: ' * bool(error.filename)}{error.strerror or error}."
        ) from None
