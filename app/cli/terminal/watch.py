"""One run's events, each once and in order, however often the connection breaks."""

import asyncio
import json
from collections.abc import AsyncGenerator
from contextlib import AbstractAsyncContextManager, suppress

from httpx2 import EventSource

from app.cli.gateway import Gateway
from app.cli.terminal.patience import PASSING, Patience
from app.core.encoding import Json, new_id
from app.core.errors import Conflict, NarthexError

CANCEL_SECONDS = 5


class Watch:
    def __init__(self, gateway: Gateway, message: Json | None = None, run_id: str = "") -> None:
        """Of the run that `message` starts, or of one that is going on."""
        self._gateway, self._message, self.run_id = gateway, message, run_id
        self._key, self._last_id = new_id(), ""

    def _open(self) -> AbstractAsyncContextManager[EventSource]:
        if self.run_id:
            after = {"Last-Event-ID": self._last_id} if self._last_id else {}
            return self._gateway.events("GET", f"runs/{self.run_id}/events", headers=after)
        # An earlier try may have arrived, and the key makes this one a replay of it.
        return self._gateway.events("POST", "stream", json=self._message, headers={"Idempotency-Key": self._key})

    async def events(self, patience: Patience) -> AsyncGenerator[Json]:
        while True:
            try:
                async with self._open() as source:
                    patience.succeeded()
                    async for frame in source:
                        try:
                            event = json.loads(frame.data)
                        except ValueError:  # the stream was cut inside it
                            break
                        self.run_id, self._last_id = event["run_id"], frame.id
                        yield event
                        if event["type"] == "run_finished":
                            return
                raise self._gateway.unreachable("the stream was cut off")
            except PASSING as error:
                await patience.wait(error)

    async def cancel(self) -> str:
        """Says what came of it."""
        try:
            async with asyncio.timeout(CANCEL_SECONDS):
                if not self.run_id:  # the message may be on its way, and only its replay can name the run
                    async with self._open() as source:
                        with suppress(StopAsyncIteration):
                            self.run_id = json.loads((await anext(aiter(source))).data)["run_id"]
                await self._gateway.request("POST", f"runs/{self.run_id}/cancel")
        except Conflict as error:
            return str(error)
        except (NarthexError, TimeoutError) as error:
            return f"The run could not be cancelled, and may go on. {error}".strip()
        return "Cancelled."
