"""Lets a model call begin only if every budget has room for it, and charges it when it ends."""

import asyncio
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any, NamedTuple, Protocol

from pydantic_ai.models import Model
from pydantic_ai.usage import RequestUsage

from app.core.encoding import Json
from app.core.errors import BudgetExceeded, ConfigError
from app.core.events import Usage
from app.core.run import Charge
from app.db import spending
from app.db.writer import Reading, Write
from app.team.ledger import Flights, Ledger, Spent, entry, span_of
from app.team.prices import price_of
from app.team.spec import Budget, Measure, Price

USUAL_ANSWER = 4000  # tokens, until a call has ended


class Account(Protocol):
    """The work that the calls are made for."""

    @property
    def usage(self) -> Usage: ...

    def check(self) -> None:
        """Raises if its own limits allow no further call."""

    async def spent_before(self) -> Spent:
        """By the rest of its chat."""

    def charge(self, write: Write, path: str, cost: Usage) -> None: ...

    def flush(self) -> asyncio.Future[Any]:
        """It is done once the charges so far are stored."""

    def warn(self, detail: str) -> None: ...


class Reservation(NamedTuple):
    path: str
    model: Model
    stored: list[Spent]
    guesses: list[Spent]
    """One of each for each budget."""


@dataclass
class Meter:
    ledger: Ledger
    account: Account
    owner: str
    agent: str
    budgets: Sequence[Budget]
    prices: Mapping[str, Price]
    _flights: list[Flights] = field(init=False)

    def __post_init__(self) -> None:
        self.budgets = [budget for budget in self.budgets if budget.applies_to(self.owner)]
        self._flights = [self.ledger.flights(budget, self.owner) for budget in self.budgets]

    async def reserve(self, path: str, model: Model, tokens: int) -> Charge:
        """For a request of about so many tokens."""
        priced = any(budget.dollars is not None for budget in self.budgets)
        if priced and price_of(model, RequestUsage(), self.prices) is None:
            raise ConfigError(f"A budget counts dollars, but '{model.model_name}' has no price. Add it to `prices`.")
        stored = await self._room()
        self.account.check()
        self.account.usage.model_calls += 1
        held = Reservation(path, model, stored, [self._guess(model, tokens, flights) for flights in self._flights])
        for flights, guess in zip(self._flights, held.guesses, strict=True):
            flights.begin(guess)
        try:
            return partial(self._settle, held, await self._count(model))
        except BaseException:
            self.account.usage.model_calls -= 1
            self._land(held, Spent())
            raise

    def _guess(self, model: Model, tokens: int, flights: Flights) -> Spent:
        usage = RequestUsage(input_tokens=tokens, output_tokens=0 if flights.largest.tokens else USUAL_ANSWER)
        guess = Spent(0, usage.total_tokens, price_of(model, usage, self.prices) or 0)
        return guess.or_more(flights.largest)._replace(calls=0)

    async def _room(self) -> list[Spent]:
        """Near a limit, calls take turns, so that parallel ones don't overshoot it together."""
        while True:
            # Noted before the totals are read, so that a call which lands meanwhile counts twice and not never.
            before = [(flights.landed, flights.changed) for flights in self._flights]
            stored, crowded = [await self._stored(budget) for budget in self.budgets], None
            for budget, spent, flights, (landed, changed) in zip(
                self.budgets, self._review(stored, Spent()), self._flights, before, strict=True
            ):
                _check(budget, spent)
                if _full(budget, spent.plus(flights.begun).plus(landed, -1)) and flights.begun != landed:
                    crowded = changed
            if not crowded:
                return stored
            await crowded.wait()

    def _review(self, stored: list[Spent], since: Spent) -> list[Spent]:
        """What each budget has used. The run's own usage is always at hand, and a shared one has gained `since`."""
        spent = []
        for budget, some in zip(self.budgets, stored, strict=True):
            spent.append(some.plus(since if budget.is_shared else Spent.of(self.account.usage)))
            if measure := _full(budget, spent[-1], budget.warn_at):
                self.account.warn(f"{budget.warn_at:.0%} of {_named(budget, measure)} is used.")
        return spent

    async def _stored(self, budget: Budget) -> Spent:
        if budget.is_shared:
            return await self.ledger.spent(budget, self.owner)
        return await self.account.spent_before() if budget.per == "chat" else Spent()

    async def _count(self, model: Model) -> bool:
        """Under a shared limit on calls, a call is checked and counted in one transaction, before it is made."""
        writes = []
        for budget in self.budgets:
            if budget.is_shared and budget.calls is not None:
                write = entry(self.owner, self.agent, model.model_name, Usage())
                check = Reading(spending.TOTAL[budget.per], partial(_checked, budget))
                writes.append(write._replace(values=write.values | span_of(budget, self.owner), reading=check))
        if writes:
            await self.ledger.db.write(*writes, entry(self.owner, self.agent, model.model_name, Usage(model_calls=1)))
        return bool(writes)

    def _settle(self, held: Reservation, counted: bool, used: RequestUsage) -> None:
        cost = Usage(1, used.input_tokens, used.output_tokens, dollars=price_of(held.model, used, self.prices))
        self.account.usage.add(uncounted := replace(cost, model_calls=0))
        try:
            write = entry(self.owner, self.agent, held.model.model_name, uncounted if counted else cost)
            self.account.charge(write, held.path, cost)
            self._review(held.stored, Spent.of(cost))
        finally:
            if self.budgets:
                self.account.flush().add_done_callback(lambda _: self._land(held, Spent.of(cost)))

    def _land(self, held: Reservation, cost: Spent) -> None:
        for flights, guess in zip(self._flights, held.guesses, strict=True):
            flights.land(guess, cost)


def _full(budget: Budget, spent: Spent, share: float = 1) -> Measure | None:
    return next((measure for measure, most in budget.limits.items() if getattr(spent, measure) >= most * share), None)


def _named(budget: Budget, measure: Measure) -> str:
    period = f" a {budget.period}" if budget.period else ""
    return f"the {budget.per}'s budget of {budget.limits[measure]:,.10g} {measure}{period}"


def _check(budget: Budget, spent: Spent) -> None:
    if measure := _full(budget, spent):
        wait = f"Wait for the next {budget.period} in UTC, or raise" if budget.period else "Raise"
        raise BudgetExceeded(f"All of {_named(budget, measure)} is used. {wait} it under `budgets` in narthex.yaml.")


def _checked(budget: Budget, amounts: Sequence[Any] | None) -> Json:
    _check(budget, Spent.of(amounts or Usage()))
    return {}
