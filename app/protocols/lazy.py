"""Serves a protocol whose SDK is too slow or too large to import before anyone uses it."""

import asyncio
from contextvars import Context
from importlib import import_module
from types import ModuleType

from starlette.types import ASGIApp, Receive, Scope, Send

from app.api.common import Identified
from app.core.errors import Unavailable
from app.core.identity import Identity
from app.core.loading import freeze, importing
from app.protocols.bodies import mended

LAST_REPLY_SECONDS = 0.25
NOBODY = Identity("", "agent")


class Lazy:
    """The module's `serve(caller)` gives an app. Each identity has its own, so no session can pass to another."""

    def __init__(self, module: str) -> None:
        self._module = module
        self._apps: dict[Identity, asyncio.Future[ASGIApp]] = {}
        self._hosts: list[asyncio.Task[None]] = []
        self._closed = False

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if self._closed:
            raise Unavailable("The gateway is shutting down. Try again in a moment.")
        ready = self.start(Identified(scope["app"].state.runtime, scope.get("user", NOBODY)))
        await (await asyncio.shield(ready))(scope, mended(receive), send)

    def start(self, caller: Identified) -> asyncio.Future[ASGIApp]:
        if caller.identity not in self._apps:
            ready = self._apps[caller.identity] = asyncio.get_running_loop().create_future()
            self._hosts.append(asyncio.create_task(self._host(caller, ready), context=Context()))
        return self._apps[caller.identity]

    async def _host(self, caller: Identified, ready: asyncio.Future[ASGIApp]) -> None:
        """One task enters and leaves the app's context, as anyio's task groups require."""
        try:
            async with (await importing(self._import)).serve(caller) as app:
                ready.set_result(app)
                await asyncio.Future()
        except Exception as error:
            del self._apps[caller.identity]  # so the next request starts it again
            if ready.done():
                raise
            ready.set_exception(error)

    def _import(self) -> ModuleType:
        module = import_module(self._module)
        freeze()
        return module

    async def close(self) -> None:
        if not self._closed and self._hosts:
            await asyncio.sleep(LAST_REPLY_SECONDS)
        self._closed = True
        for task in self._hosts:
            task.cancel()
        await asyncio.gather(*self._hosts, return_exceptions=True)
