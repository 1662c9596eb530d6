"""What each owner has spent, by day, agent and model. It outlives their chats, so deleting one refunds nothing."""

import asyncio
import time
from collections.abc import Sequence
from typing import Any, NamedTuple
from weakref import WeakValueDictionary

from app.core.encoding import Json
from app.core.events import Usage
from app.core.identity import tenant_of
from app.db import spending
from app.db.database import Database
from app.db.writer import Write
from app.team.spec import Budget


class Spent(NamedTuple):
    """In the measures of a budget."""

    calls: float = 0
    tokens: float = 0
    dollars: float = 0

    @classmethod
    def of(cls, amounts: Sequence[Any] | Usage) -> "Spent":
        if isinstance(amounts, Usage):
            amounts = [getattr(amounts, name) for name in spending.AMOUNTS]
        calls, sent, received, dollars = (float(amount or 0) for amount in amounts)
        return cls(calls, sent + received, dollars)

    def plus(self, other: "Spent", times: float = 1) -> "Spent":
        return Spent(*(ours + theirs * times for ours, theirs in zip(self, other, strict=True)))

    def or_more(self, other: "Spent") -> "Spent":
        return Spent(*map(max, self, other))


class Flights:
    """The model calls that draw on one budget, and whose cost is not in its total yet."""

    def __init__(self) -> None:
        self.begun = self.landed = Spent()
        """The sums of what those calls were guessed to cost."""
        self.largest = Spent()
        self.changed = asyncio.Event()
        self._flying = 0

    def begin(self, guess: Spent) -> None:
        self.begun, self._flying = self.begun.plus(guess), self._flying + 1

    def land(self, guess: Spent, cost: Spent) -> None:
        self._flying -= 1
        self.landed = self.landed.plus(guess) if self._flying else self.begun  # with no rounding left over
        self.largest = self.largest.or_more(cost)
        self.changed.set()
        self.changed = asyncio.Event()


def day_of(moment: float) -> str:
    return time.strftime("%Y-%m-%d", time.gmtime(moment))


def span_of(budget: Budget, owner: str) -> Json:
    """Whose spending counts against a shared budget, and from which day."""
    today = day_of(time.time())
    since = {"day": today, "month": f"{today[:8]}01", None: ""}[budget.period]
    return {"name": owner if budget.per == "owner" else tenant_of(owner), "since": since}


def entry(owner: str, agent: str, model: str, usage: Usage) -> Write:
    place = {"owner": owner, "tenant": tenant_of(owner), "day": day_of(time.time()), "agent": agent, "model": model}
    return Write(spending.ADD, place | {name: getattr(usage, name) for name in spending.AMOUNTS}, contended=True)


class Ledger:
    def __init__(self, db: Database) -> None:
        self.db = db
        self._flights: WeakValueDictionary[tuple[str, str], Flights] = WeakValueDictionary()

    def flights(self, budget: Budget, owner: str) -> Flights:
        if not budget.is_shared:
            return Flights()
        return self._flights.setdefault((budget.per, span_of(budget, owner)["name"]), Flights())

    async def spent(self, budget: Budget, owner: str) -> Spent:
        """Against a shared budget."""
        return Spent.of((await self.db.read(spending.TOTAL[budget.per], **span_of(budget, owner)))[0])

    async def before(self, chat_key: str, run_id: str) -> Spent:
        """By the chat's other runs."""
        return Spent.of((await self.db.read(spending.BEFORE_IN_CHAT, chat=chat_key, run=run_id))[0])
