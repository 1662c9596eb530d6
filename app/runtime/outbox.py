"""Tells the operator's webhooks that a run waits or has ended: at least once, and signed as Standard Webhooks are."""

import base64
import hmac
import logging
import time
from collections.abc import Iterator
from datetime import UTC, datetime
from importlib import import_module
from typing import Any
from urllib.parse import urlsplit

from sqlalchemy import Row

from app.catalog.library import Library
from app.core.encoding import Json, digest, dumps, new_id
from app.core.loading import importing
from app.core.tasks import together
from app.db import outbox
from app.db.database import Database
from app.db.writer import Write
from app.team.spec import WebhookSpec

logger = logging.getLogger(__name__)

RETRY_SECONDS = (1, 5, 30, 120, 600, 1800, 3600, 7200, 14_400, 28_800, 28_800)  # a day in all


class Outbox:
    def __init__(self, db: Database, library: Library) -> None:
        self._db, self._library = db, library

    @property
    def hooks(self) -> list[WebhookSpec]:
        return self._library.catalog.config.webhooks

    def notices(self, type: str, text: str, data: Json) -> Iterator[Write]:
        """To be committed with the event that they tell of."""
        news = {"type": type, "timestamp": datetime.now(UTC).isoformat(), "text": text, "data": data}
        for hook in self.hooks:
            if type in hook.events and hook.applies_to(data["owner"]):
                place = {"id": new_id(), "owner": data["owner"], "hook": digest(hook.url)}
                yield Write(outbox.ADD, place | {"news": news, "tries": 0, "due_at": time.time()})

    async def send_due(self) -> float | None:
        due = await self._db.read(outbox.DUE, now=time.time())
        await together(map(self._send, due), len(due))
        return (await self._db.read(outbox.NEXT))[0][0] or None

    async def _send(self, notice: Row[Any]) -> None:
        outcome = Write(outbox.DELETE, {"notice": notice.id})
        if hook := next((hook for hook in self.hooks if digest(hook.url) == notice.hook), None):
            body, host = dumps(notice.news), urlsplit(hook.url).hostname
            screening = await importing(lambda: import_module("app.tools.screening"))
            answer = await screening.post(hook.url, None, body, _signed(hook, notice.id, body))
            if answer not in range(200, 300):
                if notice.tries < len(RETRY_SECONDS):
                    again = {"tries": notice.tries + 1, "due_at": time.time() + RETRY_SECONDS[notice.tries]}
                    outcome = Write(outbox.CHANGE, {"notice": notice.id, **again})
                then = "It will be tried again" if notice.tries < len(RETRY_SECONDS) else "It is given up"
                logger.warning("The webhook at %s did not take %s (%s). %s.", host, notice.id, answer, then)
        await self._db.write(outcome)


def _signed(hook: WebhookSpec, id: str, body: str) -> dict[str, str]:
    now = str(int(time.time()))
    signature = base64.b64encode(hmac.digest(hook.key, f"{id}.{now}.{body}".encode(), "sha256")).decode()
    return {"webhook-id": id, "webhook-timestamp": now, "webhook-signature": f"v1,{signature}"}
