"""Posts a task to its webhooks each time it pauses or ends: at least once, also across a restart."""

import asyncio
import logging
from contextlib import suppress

from a2a import types as a2a
from a2a.compat.v0_3.conversions import to_compat_task
from google.protobuf.json_format import MessageToDict, ParseDict

from app.api.common import Identified, client_id
from app.core.encoding import Json, dumps
from app.core.errors import Invalid, NarthexError
from app.core.events import Position
from app.db.database import patient
from app.protocols.a2a.tasks import task_of
from app.protocols.following import settled
from app.runtime.admission import Ticket
from app.tools.screening import post, screen

logger = logging.getLogger(__name__)

Config = a2a.TaskPushNotificationConfig

MOST = 10
RETRY_SECONDS = (0, 1, 5, 30, 120, 600)


class Courier:
    def __init__(self, caller: Identified) -> None:
        self._caller, self._webhooks = caller, caller.runtime.webhooks
        self._allowed = [host.lower().strip("[]") for host in caller.runtime.settings.webhook_hosts]
        self._rounds = self._webhooks.rounds

    async def resume(self) -> None:
        for row in await self._webhooks.pending():
            if row.owner == self._caller.owner and (row.run_id, row.id) not in self._rounds:
                self._start(Ticket(row.run_id, row.chat_id, Position.parse(row.told)), row.id, row.config)

    def close(self) -> None:
        for task in self._rounds.values():
            task.cancel()

    async def check(self, config: Config) -> None:
        if not all(value.isascii() and value.isprintable() for value in _headers(config).values()):
            raise Invalid("token, authentication: use printable ASCII, as a header must.")
        client_id("id", config.id or "unset")
        await screen(config.url, self._allowed)

    async def add(self, ticket: Ticket, config: Config, *, legacy: bool) -> Config:
        config.task_id, config.id = ticket.run_id, config.id or ticket.run_id
        others = [known for known in await self.configs(ticket.run_id) if known.id != config.id]
        if len(others) >= MOST:
            raise Invalid(f"A task can have {MOST} webhooks. Delete one first.")
        stored = {"config": MessageToDict(config), "legacy": legacy}
        await self._webhooks.put(self._caller.owner, ticket.run_id, config.id, stored, ticket.after)
        self._start(ticket, config.id, stored)
        return config

    async def configs(self, run_id: str) -> list[Config]:
        return [ParseDict(row.config["config"], Config()) for row in await self._webhooks.of_run(run_id)]

    async def remove(self, run_id: str, id: str) -> None:
        self._stop(run_id, id)
        await self._webhooks.remove(run_id, id)

    def _stop(self, run_id: str, id: str) -> None:
        if task := self._rounds.pop((run_id, id), None):
            task.cancel()

    def _start(self, ticket: Ticket, id: str, stored: Json) -> None:
        self._stop(ticket.run_id, id)
        self._rounds[ticket.run_id, id] = asyncio.create_task(self._attend(ticket, id, stored))

    async def _attend(self, ticket: Ticket, id: str, stored: Json) -> None:
        patient.set(True)
        with suppress(NarthexError):  # the gateway is stopping, or the chat was deleted
            while True:
                batch = await settled(self._caller, ticket)
                rows = await self._webhooks.of_run(ticket.run_id)
                if not any((row.id, row.config) == (id, stored) and row.told for row in rows):
                    break  # another replica was asked to remove or replace it, or has told it of the ending
                await self._deliver(ticket.run_id, ParseDict(stored["config"], Config()), stored["legacy"])
                ticket = ticket._replace(after=batch.events[-1].position)
                await self._webhooks.mark_told(ticket.run_id, id, None if batch.ending else ticket.after)
                if batch.ending:
                    break
        del self._rounds[ticket.run_id, id]

    async def _deliver(self, run_id: str, config: Config, legacy: bool) -> None:
        for delay in RETRY_SECONDS:
            await asyncio.sleep(delay)
            task = await task_of(self._caller, await self._caller.runtime.run(self._caller.owner, run_id), 0)
            body = (
                to_compat_task(task).model_dump(mode="json", exclude_none=True)
                if legacy
                else {"task": MessageToDict(task)}
            )
            answer = await post(config.url, self._allowed, dumps(body), _headers(config))
            if answer in range(300):
                return
            if answer in range(500) and answer not in (408, 429):
                break
        logger.warning("A webhook of task %s was not told: %s", run_id, answer)


def _headers(config: Config) -> dict[str, str]:
    auth = config.authentication
    headers = {
        "X-A2A-Notification-Token": config.token,
        "Authorization": auth.credentials and f"{auth.scheme or 'Bearer'} {auth.credentials}",
    }
    return {name: value for name, value in headers.items() if value}
