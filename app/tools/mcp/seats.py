"""The owners' connections to one server: only so many, and none that has long been idle."""

import asyncio
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field

from app.tools.mcp.server import Server
from app.tools.tool import NotSent


@dataclass(eq=False)
class Seat:
    server: Server
    credential: str = field(repr=False)
    users: int = 0
    timer: asyncio.TimerHandle | None = None


class Seats:
    def __init__(self, most: int, idle_seconds: float, connect: Callable[[str], Server]) -> None:
        self._most, self._idle_seconds, self._connect = most, idle_seconds, connect
        self.by_owner: dict[str, Seat] = {}
        """The least recently used first."""
        self._leaving: dict[Seat, str] = {}
        """Given up, but with calls in flight."""
        self._closing: set[asyncio.Task[None]] = set()
        self._shut = False

    @contextmanager
    def taken(self, owner: str, credential: str) -> Iterator[Server]:
        if self._shut:
            raise NotSent("the server was being restarted")
        seat = self.by_owner.get(owner)
        if not seat or seat.credential != credential:
            after = self.vacate(owner) or self._make_room()
            seat = Seat(self._connect(owner), credential)
            seat.server.start(after)
        self.by_owner.pop(owner, None)
        self.by_owner[owner] = seat
        seat.users += 1
        if seat.timer:
            seat.timer.cancel()
        try:
            yield seat.server
        finally:
            seat.users -= 1
            if not seat.users and seat in self._leaving:
                del self._leaving[seat]
                self._close(seat)
            elif not seat.users and self.by_owner.get(owner) is seat:
                seat.timer = asyncio.get_running_loop().call_later(self._idle_seconds, self.vacate, owner)

    def _make_room(self) -> asyncio.Task[None] | None:
        if len(self.by_owner) + len(self._leaving) < self._most:
            return None
        if idle := next((owner for owner, seat in self.by_owner.items() if not seat.users), None):
            return self.vacate(idle)
        raise NotSent(f"nothing was sent, as all of the server's {self._most} connections are busy (`maxConnections`)")

    def vacate(self, owner: str) -> asyncio.Task[None] | None:
        """Calls in flight may end first. If there are none, gives the task that closes the connection."""
        if not (seat := self.by_owner.pop(owner, None)):
            return None
        if not seat.users:
            return self._close(seat)
        self._leaving[seat] = owner
        return None

    async def evict(self, owner: str) -> None:
        """Without waiting for calls in flight."""
        self.vacate(owner)
        for seat in [seat for seat, whose in self._leaving.items() if whose == owner]:
            del self._leaving[seat]
            self._close(seat)
        if self._closing:
            await asyncio.wait(self._closing)

    def _close(self, seat: Seat) -> asyncio.Task[None]:
        if seat.timer:
            seat.timer.cancel()
        self._closing.add(task := asyncio.create_task(seat.server.close()))
        task.add_done_callback(self._closing.discard)
        return task

    async def close(self) -> None:
        self._shut = True
        await asyncio.gather(*map(self.evict, {*self.by_owner, *self._leaving.values()}))
        if self._closing:
            await asyncio.wait(self._closing)
