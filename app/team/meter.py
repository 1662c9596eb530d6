"""Lets a model call begin only if every budget has room for it, and charges it when it ends."""

import asyncio
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Any, Protocol

from pydantic_ai import ModelResponse
from pydantic_ai.models import Model
from pydantic_ai.usage import RequestUsage

from app.core.encoding import Json
from app.core.errors import BudgetExceeded, ConfigError
from app.core.events import Usage
from app.db import spending
from app.db.writer import Reading, Write
from app.team.ledger import Flights, Ledger, Spent, entry, span_of
from app.team.prices import price_of
from app.team.spec import Budget, Measure, Price

GUESS = Spent(1, 10_000, 0.1)
"""What a call in flight may cost, until one has ended."""


class Account(Protocol):
    """The work that the calls are made for."""

    @property
    def usage(self) -> Usage: ...

    async def spent_before(self) -> Spent:
        """By the rest of its chat."""

    def charge(self, write: Write, path: str, cost: Usage) -> None: ...

    def flush(self) -> asyncio.Future[Any]:
        """It is done once the charges so far are stored."""

    def warn(self, detail: str) -> None: ...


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

    async def reserve(self, path: str, model: Model) -> Callable[[ModelResponse | None], None]:
        """Gives the function to call when the call has ended, with its response if it had one."""
        if any(budget.dollars is not None for budget in self.budgets):
            self._check_price(model)
        stored = await self._room()
        for flights in self._flights:
            flights.begun += 1
        self.account.usage.model_calls += 1
        try:
            counted = await self._count(model)
        except BaseException:
            self.account.usage.model_calls -= 1
            self._land(Spent())
            raise
        return partial(self._settle, path, model, stored, counted)

    def _check_price(self, model: Model) -> None:
        if price_of(model, RequestUsage(), self.prices) is None:
            raise ConfigError(f"A budget counts dollars, but '{model.model_name}' has no price. Add it to `prices`.")

    async def _room(self) -> list[Spent]:
        """Near a limit, calls take turns, so that parallel ones can't overshoot it together."""
        while True:
            landed, changed = [f.landed for f in self._flights], [f.changed for f in self._flights]
            stored = [await self._stored(budget) for budget in self.budgets]
            spent = self._review(stored, Spent())
            for budget, some in zip(self.budgets, spent, strict=True):
                _check(budget, some)
            crowded = [
                change
                for budget, some, flights, before, change in zip(
                    self.budgets, spent, self._flights, landed, changed, strict=True
                )
                if _full(budget, some.plus((flights.largest or GUESS)._replace(calls=0), flights.begun - before))
            ]
            if not crowded:
                return stored
            await crowded[0].wait()

    def _review(self, stored: list[Spent], since: Spent) -> list[Spent]:
        """What each budget has used. The run's own usage is always at hand, and a shared one has gained `since`."""
        own, spent = Spent.of(self.account.usage), []
        for budget, some in zip(self.budgets, stored, strict=True):
            spent.append(some.plus(since if budget.is_shared else own))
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

    def _settle(
        self, path: str, model: Model, stored: list[Spent], counted: bool, answer: ModelResponse | None
    ) -> None:
        used, account = answer.usage if answer else RequestUsage(), self.account
        cost = Usage(1, used.input_tokens, used.output_tokens, dollars=price_of(model, used, self.prices))
        uncounted = Usage(**vars(cost) | {"model_calls": 0})
        account.usage.add(uncounted)
        try:
            account.charge(entry(self.owner, self.agent, model.model_name, uncounted if counted else cost), path, cost)
            self._review(stored, Spent.of(cost))
        finally:
            if self.budgets:
                account.flush().add_done_callback(lambda _: self._land(Spent.of(cost)))

    def _land(self, cost: Spent) -> None:
        for flights in self._flights:
            flights.land(cost)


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
