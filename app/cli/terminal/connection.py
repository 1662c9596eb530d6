"""The start and the end of a command: the check of the gateway, and the exit code."""

import asyncio
import io
import os
import sys
from collections.abc import Awaitable, Callable
from enum import IntEnum

from app.cli.gateway import Gateway, client_for
from app.cli.text import printable
from app.core import errors
from app.core.settings import Settings

ANSWER_SECONDS = 30


class Exit(IntEnum):
    COMPLETED = 0
    FAILED = 1
    USAGE = 2
    CANCELLED = 3
    WAITING = 4
    UNREACHABLE = 5
    REFUSED = 6
    INTERRUPTED = 130
    PIPE_CLOSED = 141


CAUSES = {
    Exit.USAGE: (errors.Invalid, errors.NotFound, errors.TooLarge, errors.ConfigError),
    Exit.UNREACHABLE: (errors.Unavailable,),
    Exit.REFUSED: (errors.Unauthorized, errors.Forbidden, errors.Overloaded, errors.NoModel, errors.Blocked),
}


def complain(text: str) -> None:
    print(printable(f"narthex: {text}"), file=sys.stderr)


def connected(work: Callable[[Gateway], Awaitable[Exit]], mind_model: bool = False) -> int:
    async def run() -> Exit:
        settings = Settings.load()  # without .env, which may not say where the token is sent
        async with client_for(settings, ANSWER_SECONDS) as client:
            await _check(gateway := Gateway(client, settings), mind_model)
            return await work(gateway)

    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="replace", line_buffering=True)
    try:
        return int(asyncio.run(run()))
    except errors.NarthexError as error:
        complain(str(error))
        return int(next((code for code, kinds in CAUSES.items() if isinstance(error, kinds)), Exit.FAILED))
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())  # Python flushes it once more as it exits
        return int(Exit.PIPE_CLOSED)


async def _check(gateway: Gateway, mind_model: bool) -> None:
    """The token is not looked for, or sent, until what answers is known to be a gateway."""
    health = await gateway.request("GET", "health", timeout=10)
    if "model" not in health:
        raise gateway.unreachable("something else answered")
    gateway.sign_in()
    if mind_model and not health["model"]:  # not an error, since an agent may name a model of its own
        complain("The gateway has no default model. Start it with NARTHEX_MODEL or a provider's key, or with --demo.")
