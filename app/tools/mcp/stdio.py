"""Speaks to a child process over its pipes.

The SDK's own transport hides the process, so it can't say why a child died, and it leaves behind whatever a
launcher such as `sh -c` or `npx` started if the launcher exits first.
"""

import asyncio
import json
import logging
import os
import signal
import sys
from collections import deque
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager, suppress
from pathlib import Path
from typing import Any

from mcp.client.stdio import get_default_environment
from mcp.shared.message import SessionMessage
from mcp_types import PARSE_ERROR, ErrorData, JSONRPCError, jsonrpc_message_adapter

from app.core.encoding import plain
from app.tools.mcp.config import ServerConfig

logger = logging.getLogger(__name__)

LARGEST_MESSAGE = 64 * 2**20
EXIT_SECONDS = 1


class Pipes:
    def __init__(
        self, name: str, process: asyncio.subprocess.Process, last_words: deque[str], mask: Callable[[str], str]
    ) -> None:
        assert process.stdin and process.stdout and process.stderr
        self._name, self._last_words, self._mask = name, last_words, mask
        self._stdin, self._stdout, self._stderr = process.stdin, process.stdout, process.stderr

    async def __aenter__(self) -> "Pipes":
        return self

    async def __aexit__(self, *_: object) -> None:
        self._stdin.close()

    async def send(self, item: SessionMessage) -> None:
        self._stdin.write(item.message.model_dump_json(by_alias=True, exclude_unset=True).encode() + b"\n")
        await self._stdin.drain()

    async def messages(self) -> AsyncIterator[SessionMessage]:
        async for line in self._stdout:
            try:
                yield SessionMessage(_parse(line))
            except ValueError:
                logger.info(
                    "%s printed: %s", self._name, self._mask(line[:20_000].decode(errors="replace"))[:200].strip()
                )

    async def listen_to_errors(self) -> None:
        while data := await self._stderr.read(65536):
            for line in filter(str.strip, self._mask(data.decode(errors="replace")).splitlines()):
                self._last_words.append(line.strip())
                logger.info("%s: %s", self._name, line)


def _parse(line: bytes) -> Any:
    # A JavaScript server that cuts a string can send half of a surrogate pair.
    message = json.loads(line.decode(errors="replace"))
    message = plain(message) if b"\\ud" in line.lower() else message
    try:
        return jsonrpc_message_adapter.validate_python(message, by_name=False)
    except ValueError:
        if not isinstance(message, dict) or "jsonrpc" not in message or "method" in message:
            raise
        # A broken reply still ends its call, which would otherwise wait for its timeout.
        error = ErrorData(code=PARSE_ERROR, message="its answer was malformed")
        return JSONRPCError(jsonrpc="2.0", id=message.get("id"), error=error)


@asynccontextmanager
async def open_stdio(
    name: str, config: ServerConfig, last_words: deque[str], mask: Callable[[str], str]
) -> AsyncIterator[tuple[Any, Any]]:
    env = get_default_environment()
    # So that `narthex`, and any server installed beside it, is found without activating the virtual environment.
    env["PATH"] = os.pathsep.join([env.get("PATH", os.defpath), str(Path(sys.executable).parent)])
    pipe = asyncio.subprocess.PIPE
    process = await asyncio.create_subprocess_exec(
        config.command or "",
        *config.args,
        env=env | config.env,
        cwd=config.cwd,
        stdin=pipe,
        stdout=pipe,
        stderr=pipe,
        limit=LARGEST_MESSAGE,
        start_new_session=True,
    )
    pipes = Pipes(name, process, last_words, mask)
    listener = asyncio.create_task(pipes.listen_to_errors())
    try:
        yield pipes.messages(), pipes
    finally:
        await pipes.__aexit__()
        await _stop(process, listener)


async def _stop(process: asyncio.subprocess.Process, listener: asyncio.Task[None]) -> None:
    # Standard error closes when the last process of the group has gone.
    try:
        await asyncio.wait([listener], timeout=EXIT_SECONDS)
        _signal(process, signal.SIGTERM)
        await asyncio.wait([listener], timeout=EXIT_SECONDS)
    finally:
        _signal(process, signal.SIGKILL)
        listener.cancel()
    with suppress(TimeoutError):
        await asyncio.wait_for(process.wait(), EXIT_SECONDS)


def _signal(process: asyncio.subprocess.Process, number: int) -> None:
    with suppress(ProcessLookupError, PermissionError):
        os.killpg(process.pid, number)
