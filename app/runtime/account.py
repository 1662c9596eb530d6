"""What model calls are charged to: a run, or a chore that is done for an owner."""

import asyncio
from typing import TYPE_CHECKING, Any

from app.core.encoding import new_id, plain
from app.core.errors import BudgetExceeded, LimitReached
from app.core.events import Usage, Warned
from app.db.database import Database
from app.db.writer import Write
from app.team.ledger import Spent

if TYPE_CHECKING:
    from app.runtime.run import LoadedRun

CHARGE = "model call"
"""The input under which the cost of each call below the first step is journalled."""


class RunAccount:
    def __init__(self, run: "LoadedRun") -> None:
        self._run, self.usage = run, run.usage
        self._before: Spent | None = None

    def check(self) -> None:
        usage, limits = self.usage, self._run.limits
        if usage.model_calls >= limits.model_calls:
            raise LimitReached(
                f"The run made {limits.model_calls} model calls. Raise limits.model_calls in narthex.yaml."
            )
        if usage.input_tokens + usage.output_tokens >= limits.tokens:
            raise LimitReached(f"The run used over {limits.tokens} tokens. Raise limits.tokens in narthex.yaml.")

    async def spent_before(self) -> Spent:
        """It can't change, as a chat's runs take turns."""
        self._before = self._before or await self._run.host.team.ledger.before(self._run.chat.key, self._run.id)
        return self._before

    def charge(self, write: Write, path: str, cost: Usage) -> None:
        self._run.log.stage(write)
        if path != self._run.agent:
            self._run.journal.record(f"{path}#charge.{new_id()}", plain(cost), CHARGE)

    def flush(self) -> asyncio.Future[Any]:
        return self._run.log.commit_soon()

    def warn(self, detail: str) -> None:
        self._run.emit(self._run.agent, Warned(BudgetExceeded.warning, detail))


class ChoreAccount:
    def __init__(self, db: Database) -> None:
        self._db, self.usage = db, Usage()
        self._stored: list[asyncio.Future[None]] = []

    def check(self) -> None:
        """It is one call."""

    async def spent_before(self) -> Spent:
        return Spent()

    def charge(self, write: Write, path: str, cost: Usage) -> None:
        self._stored.append(self._db.writer.submit([write]))

    def flush(self) -> asyncio.Future[Any]:
        return asyncio.gather(*self._stored)

    def warn(self, detail: str) -> None:
        """There is nobody to tell."""
