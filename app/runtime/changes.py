"""Tells open pages that a list has changed, so that they need not keep asking."""

import asyncio
from collections import defaultdict
from collections.abc import AsyncIterator
from typing import Literal

from app.core.identity import Identity, tenant_of

Topic = Literal["approvals", "chats"]
QUIET_SECONDS = 0.25  # after each notice, so that a busy gateway doesn't keep a page fetching


class Changes:
    def __init__(self) -> None:
        self._listeners = defaultdict[object, set[asyncio.Queue[Topic | None]]](set)
        self._closed = False

    def announce(self, owner: str, topic: Topic) -> None:
        for audience in (owner, *([("tenant", tenant_of(owner)), ("tenant", None)] * (topic == "approvals"))):
            for news in self._listeners.get(audience, ()):
                news.put_nowait(topic)

    async def follow(self, identity: Identity) -> AsyncIterator[list[Topic]]:
        """All topics at first, and then those that have changed."""
        audiences = [identity.owner, *[("tenant", identity.reach)] * identity.oversees]
        news = asyncio.Queue[Topic | None]()
        for audience in audiences:
            self._listeners[audience].add(news)
        try:
            changed: set[Topic | None] = {"approvals", "chats"}
            while not self._closed:
                yield sorted(filter(None, changed))
                await asyncio.sleep(QUIET_SECONDS)
                changed = {await news.get(), *(news.get_nowait() for _ in range(news.qsize()))}
        finally:
            for audience in audiences:
                self._listeners[audience].remove(news)
                if not self._listeners[audience]:
                    del self._listeners[audience]

    def close(self) -> None:
        self._closed = True
        for news in set().union(*self._listeners.values()):
            news.put_nowait(None)
