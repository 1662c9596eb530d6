"""Tells open pages that a list has changed, so that they need not keep asking."""

import asyncio
from collections import defaultdict
from collections.abc import AsyncIterator
from typing import Literal, cast, get_args

from app.core.identity import Identity, tenant_of
from app.db.notices import Notices

Topic = Literal["approvals", "chats"]
CHANNEL = "changes"
QUIET_SECONDS = 0.25  # after each notice, so that a busy gateway doesn't keep a page fetching


class Changes:
    def __init__(self, notices: Notices) -> None:
        self._notices = notices
        notices.listen(CHANNEL, self._hear)
        self._listeners = defaultdict[object, set[asyncio.Queue[Topic | None]]](set)
        self._closed = False

    def announce(self, owner: str, topic: Topic) -> None:
        self._notices.send(CHANNEL, f"{topic} {owner}")
        self._tell(owner, topic)

    def _hear(self, notice: str | None) -> None:
        if notice:
            topic, _, owner = notice.partition(" ")
            return self._tell(owner, cast(Topic, topic))
        for news in set().union(*self._listeners.values()):
            for missed in get_args(Topic):
                news.put_nowait(missed)
        return None

    def _tell(self, owner: str, topic: Topic) -> None:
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
