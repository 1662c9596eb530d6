"""narthex run"""

import asyncio
import json
import signal
import sys
from pathlib import Path

from app.cli.gateway import Gateway
from app.cli.terminal.card import show_request
from app.cli.terminal.connection import Exit, complain, connected
from app.cli.terminal.files import attachment
from app.cli.terminal.progress import Progress
from app.cli.terminal.screen import Screen
from app.cli.terminal.turn import follow
from app.cli.terminal.watch import Watch
from app.cli.text import exactly, printable
from app.core.encoding import Json, plain
from app.core.errors import Invalid, Unavailable


class _JsonLines(Progress):
    def show(self, event: Json) -> None:
        print(json.dumps(event))  # in ASCII, so that it is exact and yet safe on a terminal
        if event["type"] == "warning":
            super().show(event)


def run(
    question: str | None,
    files: list[str],
    agent: str | None,
    chat_id: str | None,
    as_json: bool,
    wait: bool,
    reconnect: float,
) -> int:
    async def ask(gateway: Gateway) -> Exit:
        # Reading blocks, and asyncio's own handler would put Ctrl-C off until it is over.
        handler = signal.signal(signal.SIGINT, signal.default_int_handler)
        most = gateway.settings.max_request_bytes
        attached = [attachment(None if name == "-" else Path(name), most) for name in dict.fromkeys(files)]
        message = {"query": _query(question, files), "files": attached, "agent": agent, "chat_id": chat_id}
        signal.signal(signal.SIGINT, handler)
        watch = Watch(gateway, plain(message))
        try:
            ending = await _follow(gateway, watch, as_json, wait, reconnect)
        except asyncio.CancelledError:  # by Ctrl-C
            complain(await watch.cancel())
            return Exit.INTERRUPTED
        except Unavailable:
            if watch.run_id:
                complain(f"Run {watch.run_id} goes on when the gateway is back.")
            raise
        return _report(ending, as_json)

    return connected(ask)


def _query(question: str | None, files: list[str]) -> str:
    if question == "-" or (question is None and not sys.stdin.isatty()):
        question = "" if "-" in files else sys.stdin.buffer.read().decode(errors="replace").strip()
    if not ((question or "").strip() or files):
        raise Invalid("Give a question, as an argument or on stdin.")
    return question or ""


async def _follow(gateway: Gateway, watch: Watch, as_json: bool, wait: bool, seconds: float) -> Json:
    screen = Screen(stderr=True, still=as_json)
    view = _JsonLines(screen) if as_json else Progress(screen)
    if as_json or wait or not (sys.stdin.isatty() and sys.stderr.isatty()):

        async def show(request: Json) -> None:
            if not as_json:
                show_request(screen, request)

        return await follow(watch, view, show, leave_waiting=not wait, seconds=seconds)

    async def decide(request: Json) -> None:
        # Most runs ask nothing, and so need not import what a prompt takes.
        from app.cli.terminal.keyboard import Interrupted, Keyboard
        from app.cli.terminal.review import Review

        try:
            await Review(gateway, Keyboard(screen)).one(request["request_id"])
        except Interrupted:
            raise asyncio.CancelledError from None

    try:
        return await follow(watch, view, decide, seconds=seconds)
    except EOFError:
        return {"type": "run_waiting"}


def _report(ending: Json, as_json: bool) -> Exit:
    """The answer is printed only at the end: streamed text may yet be dropped, and a pipe cannot take it back."""
    match ending:
        case {"type": "run_waiting"}:
            complain("The run is waiting for a decision, and goes on when it has one. See `narthex approvals`.")
            return Exit.WAITING
        case {"status": "completed"}:
            if not as_json and (output := ending.get("output")) is not None:
                print(printable(output).removesuffix("\n") if isinstance(output, str) else exactly(output))
            return Exit.COMPLETED
        case {"status": "cancelled"}:
            complain("The run was cancelled.")
            return Exit.CANCELLED
    complain((ending.get("error") or {}).get("detail", "The run failed."))
    return Exit.FAILED
