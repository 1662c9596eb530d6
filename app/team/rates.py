"""Rate limits. Each is a bucket that refills evenly, kept in the database so that restarts and replicas share it."""

import math
import time
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Any, Literal

from app.core.encoding import Json, digest
from app.core.errors import RateLimited
from app.core.identity import tenant_of
from app.db import spending
from app.db.database import Database
from app.db.writer import Reading, Write
from app.team.spec import RateLimit

Counted = Literal["requests", "runs"]


class Rates:
    def __init__(self, db: Database, limits: Callable[[], Sequence[RateLimit]]) -> None:
        self._db, self._limits = db, limits

    async def take(self, owner: str, what: Counted) -> None:
        """One from each limit that applies, or else from none."""
        if writes := list(self._takings(owner, what)):
            await self._db.write(*writes)

    def _takings(self, owner: str, what: Counted) -> Iterator[Write]:
        for limit in self._limits():
            if getattr(limit, what) and limit.applies_to(owner):
                key = digest(limit, what, owner if limit.per == "owner" else tenant_of(owner))
                yield Write(
                    spending.SET_RATE, {"key": key}, reading=Reading(spending.RATE, partial(_take, limit, what))
                )


def _take(limit: RateLimit, what: Counted, stored: Sequence[Any] | None) -> Json:
    """The stored time is when the bucket will be full again."""
    now, most = time.time(), getattr(limit, what)
    free_at = max(stored[0] if stored else now, now) + limit.seconds / most
    if (wait := math.ceil(round(free_at - now - limit.seconds, 3))) > 0:
        raise RateLimited(
            f"This {limit.per} may make {most} {what} in {limit.seconds:g} s. Try again in {wait} s.", wait
        )
    return {"free_at": free_at}
