"""Notices by LISTEN and NOTIFY, on one connection. Those that come while some are being sent go together."""

import asyncio
import logging
from collections import defaultdict
from collections.abc import Callable, Iterator
from typing import Any

import psycopg
from psycopg.sql import SQL, Identifier

from app.db.notices import LONGEST, Listener, Notices

logger = logging.getLogger(__name__)

RETRY_SECONDS = 0.25
MOST_UNSENT = 10_000  # channels
NOTIFY = "SELECT pg_notify(channel, payload) FROM unnest(%s::text[], %s::text[]) AS notice(channel, payload)"


class PostgresNotices(Notices):
    def __init__(self, parameters: dict[str, Any]) -> None:
        self._parameters = parameters
        self._listeners = defaultdict[str, list[Listener]](list)
        self._changed: set[str] = set()
        self._unsent = defaultdict[str, list[str]](list)
        self._stirred = asyncio.Event()
        self._connected = False

    def send(self, channel: str, line: str) -> None:
        if self._connected and len(self._unsent) < MOST_UNSENT:
            self._unsent[channel].append(line)
            self._stirred.set()

    def listen(self, channel: str, listener: Listener) -> Callable[[], None]:
        def stop() -> None:
            self._listeners[channel].remove(listener)
            if not self._listeners[channel]:
                del self._listeners[channel]
                self._change(channel)

        self._listeners[channel].append(listener)
        self._change(channel)
        return stop

    def _change(self, channel: str) -> None:
        self._changed.add(channel)
        self._stirred.set()

    async def carry(self) -> None:
        while True:
            try:
                async with await psycopg.AsyncConnection.connect(**self._parameters, autocommit=True) as connection:
                    await connection.execute("SET synchronous_commit = off")
                    self._connected, self._changed = True, set(self._listeners)
                    while True:
                        await self._exchange(connection)
                        await self._news(connection.fileno())
            except psycopg.Error:
                self._connected = False
                self._unsent.clear()
                await asyncio.sleep(RETRY_SECONDS)

    async def _news(self, socket: int) -> None:
        """The driver watches the socket itself while it is at work, so we may do so only in between."""
        loop = asyncio.get_running_loop()
        loop.add_reader(socket, self._stirred.set)
        try:
            await self._stirred.wait()
        finally:
            loop.remove_reader(socket)
            self._stirred.clear()

    async def _exchange(self, connection: psycopg.AsyncConnection[Any]) -> None:
        if changed := self._changed:
            self._changed = set()
            orders = (
                SQL("LISTEN {}" if name in self._listeners else "UNLISTEN {}").format(Identifier(name))
                for name in changed
            )
            await connection.execute(SQL(";").join(orders), prepare=False)
            for channel in changed:
                self._tell(channel, None)
        if unsent := self._unsent:
            self._unsent = defaultdict(list)
            notices = [(channel, payload) for channel, lines in unsent.items() for payload in _packed(lines)]
            await connection.execute(NOTIFY, [[notice[part] for notice in notices] for part in (0, 1)])
        own = connection.info.backend_pid
        async for notice in connection.notifies(timeout=0):
            for line in notice.payload.split("\n") if notice.pid != own else ():
                self._tell(notice.channel, line)

    def _tell(self, channel: str, line: str | None) -> None:
        for listener in list(self._listeners.get(channel, ())):
            try:
                listener(line)
            except Exception:  # as on a notice from a later version
                logger.exception("A notice on %s was not understood", channel)


def _packed(lines: list[str]) -> Iterator[str]:
    """A line that is too long for a notice is lost, as any may be."""
    packet, size = list[str](), 0
    for line in lines:
        if (length := len(line.encode()) + 1) > LONGEST:
            continue
        if size + length > LONGEST:
            yield "\n".join(packet)
            packet, size = [], 0
        packet.append(line)
        size += length
    if packet:
        yield "\n".join(packet)
