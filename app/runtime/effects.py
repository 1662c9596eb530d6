"""The chat's record of side effects, as one run reads and adds to it."""

import asyncio
import time
from typing import TYPE_CHECKING

from app.core.encoding import Json, digest, new_id, well_formed
from app.db import chats, requests, runs
from app.db.writer import Write
from app.runtime.chat import Chat, Intent
from app.runtime.log import Log

if TYPE_CHECKING:
    from app.runtime.run import Host


class ChatEffects:
    def __init__(self, host: "Host", chat: Chat, log: Log, run_id: str) -> None:
        self._host, self._db, self._chat, self._log, self._run_id = host, host.db, chat, log, run_id
        self._in_flight: set[str] = set()

    async def begin(self, path: str, tool: str, arguments: Json, allowed_by: str) -> None:
        if self._host.draining:  # the stop would cut this call off, so leave it for the next start
            await asyncio.Future()
        intent = Intent(tool, digest(arguments))
        place = {"run_id": self._run_id, "path": path}
        self._log.stage(Write(runs.INTEND, self._chat.identity | place | intent._asdict()))
        audit, call = (
            self._host.team.audit,
            {"call_id": path.rpartition("/")[2], "tool": tool, "allowed_by": allowed_by},
        )
        self._log.stage(
            audit.entry(
                "effect_begun", self._chat.owner, run_id=self._run_id, arguments=audit.hash_of(arguments), **call
            )
        )
        self._chat.intents[self._run_id, path] = intent
        self._in_flight.add(path)
        await self._log.commit()

    def settle(self, path: str) -> None:
        if self.unsettled(path):
            self._log.stage(Write(runs.SETTLE, {"run": self._run_id, "at": path}))
            del self._chat.intents[self._run_id, path]
            self._in_flight.discard(path)

    def give_up(self, path: str) -> None:
        self._in_flight = {at for at in self._in_flight if not f"{at}/".startswith(f"{path}/")}

    def unsettled(self, path: str, *, or_below: bool = False) -> bool:
        paths = [at for run_id, at in self._chat.intents if run_id == self._run_id]
        return path in paths or (or_below and any(at.startswith(f"{path}/") for at in paths))

    def in_doubt(self, tool: str, arguments: Json) -> bool:
        # A model that tries again often rewords its arguments, so within the run the tool's name is enough.
        return any(
            path not in self._in_flight if run_id == self._run_id else intent.arguments == digest(arguments)
            for (run_id, path), intent in self._chat.intents.items()
            if intent.tool == tool
        )

    async def granted(self, tool: str, fingerprint: str) -> str | None:
        scope = {"owner": self._chat.owner, "chat": self._chat.key, "now": time.time()}
        grant = await self._db.first(requests.FIND_GRANT, tool=tool, fingerprint=fingerprint, **scope)
        return grant.id if grant else None

    def keep_output(self, text: str) -> str:
        id = new_id()
        # SQLite's substr() stops at a NUL.
        text = well_formed(text).replace("\0", "\N{REPLACEMENT CHARACTER}")
        self._log.stage(Write(chats.ADD_OUTPUT, self._chat.identity | {"id": id, "text": text}))
        return id

    async def read_output(self, id: str, offset: int, length: int) -> str | None:
        row = await self._db.first(chats.READ_OUTPUT, id=id, chat=self._chat.key, start=offset + 1, length=length)
        return str(row[0]) if row else None
