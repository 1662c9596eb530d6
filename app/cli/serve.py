"""narthex serve"""

import logging
import socket
import sys
from collections.abc import Awaitable, Callable
from contextlib import AsyncExitStack
from functools import partial
from importlib import import_module

import uvicorn
from fastapi import FastAPI
from pydantic import HttpUrl
from sse_starlette.sse import AppStatus

from app.api.guard import LOOPBACK
from app.catalog.library import Library
from app.cli.environment import prepare
from app.core.errors import ConfigError
from app.demo.model import EXAMPLE_SERVER, demo_model
from app.main import create_app
from app.team.secret import Kept, admin_token


class Server(uvicorn.Server):
    """Runs the lifespan itself: a bad config is then one plain line, and runs drain before their streams are closed."""

    def __init__(
        self, app: FastAPI, host: str, port: int, greeting: Callable[[FastAPI], Awaitable[str]], largest: int
    ) -> None:
        options = {"lifespan": "off", "log_config": None, "access_log": False, "timeout_graceful_shutdown": 1}
        super().__init__(uvicorn.Config(app, host, port, ws_max_size=largest, **options))  # type: ignore[arg-type]
        self._app, self._greeting, self.lifetime = app, greeting, AsyncExitStack()

    async def startup(self, sockets: list[socket.socket] | None = None) -> None:
        AppStatus.enable_automatic_graceful_drain = False  # or the signal would end the MCP SDK's streams at once
        await self.lifetime.enter_async_context(self._app.router.lifespan_context(self._app))
        await super().startup(sockets)
        print(await self._greeting(self._app), flush=True)

    async def shutdown(self, sockets: list[socket.socket] | None = None) -> None:
        async with self.lifetime:
            await self._app.state.drain()
            AppStatus.should_exit = True
            await super().shutdown(sockets)


def run(host: str, port: int, demo: bool, only_works: bool = False) -> int:
    settings, redact = prepare(logging.INFO)
    if only_works and not settings.temporal_address:
        raise ConfigError("A worker gets its runs from Temporal. Set NARTHEX_TEMPORAL_ADDRESS.")
    # Before any run is resumed, so that a taken port costs nothing.
    listener = _bind(host, port)
    library = (
        Library(settings, redact, demo_model(), {"example": EXAMPLE_SERVER}) if demo else Library(settings, redact)
    )
    shown_host = {"0.0.0.0": "127.0.0.1", "::": "[::1]"}.get(host, f"[{host}]" if ":" in host else host)
    url = str(settings.public_url or f"http://{shown_host}:{listener.getsockname()[1]}").rstrip("/")
    if not (only_works or "url" in settings.model_fields_set):  # for the links in webhooks
        settings.url = HttpUrl(url)
    token = admin_token(settings)
    # Whoever reads the log could use the link, so one that others can reach isn't printed at every start.
    private = sys.stdout.isatty() or (
        host in (*LOOPBACK, "::1") and not (settings.public_url or settings.allowed_hosts)
    )
    greeting = partial(_greeting, url, token, private or token.fresh) if not only_works else partial(_at_work, url)
    traces = import_module("app.cli.telemetry").export_traces(settings.environment) if settings.exports_traces else None
    server = Server(
        create_app(settings, library, only_works=only_works), host, port, greeting, settings.max_request_bytes
    )
    if traces:  # uvicorn raises the signal again once it has stopped, so nothing is run at exit
        server.lifetime.callback(traces.shutdown)
    server.run([listener])
    return 0


def _bind(host: str, port: int) -> socket.socket:
    listener = socket.socket(socket.AF_INET6 if ":" in host else socket.AF_INET)
    listener.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
    try:
        listener.bind((host, port))
    except (OSError, OverflowError) as error:
        raise ConfigError(f"Can't listen on {host}:{port}: {error}. Choose another --host or --port.") from None
    return listener


async def _at_work(url: str, _app: FastAPI) -> str:
    return f"Narthex is working, and says how at {url}/ready"


async def _greeting(url: str, token: Kept, linked: bool, app: FastAPI) -> str:
    lines = [f"Narthex is serving at {url}"]
    if linked:
        lines.append(f"Sign in, once and within 15 minutes: {url}/#token={await app.state.door.new_code()}")
    lines.append(f"The token is in {token.file or 'NARTHEX_TOKEN'}.")
    return "\n".join(lines)
