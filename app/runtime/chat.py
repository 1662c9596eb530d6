"""A chat in memory: a tree of messages, the branch that is current, and the runs that have yet to end."""

import asyncio
import time
import unicodedata
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

from sqlalchemy import Row

from app.core.encoding import Json, new_id
from app.core.events import Status
from app.core.messages import Message
from app.db import chats, runs
from app.db.database import Database
from app.db.writer import Write

TITLE_LENGTH = 80
SEARCHED = 100_000  # characters of a message


class Intent(NamedTuple):
    tool: str
    arguments: str


class Chat:
    """Changes apply here at once and give the writes that store them. If those fail, the chat is read again."""

    def __init__(self, owner: str, id: str) -> None:
        self.owner, self.id = owner, id
        self.lock = asyncio.Lock()
        self.stale = True
        self.fence: Sequence[Write] = ()
        """In a cluster, what opens each transaction, and refuses it if another worker has taken the chat."""
        self.clear()

    def clear(self) -> None:
        self.key = new_id()
        self.stored = False
        self.title = ""
        self.created_at = self.updated_at = time.time()
        self.messages: dict[str, Message] = {}
        self.branch: list[Message] = []
        self.pending: list[Message] = []
        """Stored, but still waiting for their turn."""
        self.runs: dict[str, Status] = {}
        """The live runs, in order. Only the first may execute."""
        self.intents: dict[tuple[str, str], Intent] = {}
        """Side effects with no known outcome, by run and path."""
        self.weight = 0
        self._moved = False

    async def load(self, db: Database) -> None:
        self.clear()
        if row := await db.first(chats.FIND, owner=self.owner, id=self.id):
            self.key, self.title, self.stored = row.key, row.title, True
            self.created_at, self.updated_at = row.created_at, row.updated_at
            await asyncio.to_thread(self._parse, await db.read(chats.MESSAGES, chat=self.key))
            if row.head and row.head not in self.messages:  # another replica has just deleted it
                self.clear()
                return
            self.branch = self.path_to(row.head)
            self.runs = {run.id: run.status for run in await db.read(runs.LIVE_IN_CHAT, chat=self.key)}
            for intent in await db.read(runs.INTENTS, chat=self.key):
                self.intents[intent.run_id, intent.path] = Intent(intent.tool, intent.arguments)
        self.stale = False

    def _parse(self, rows: Sequence[Row[Any]]) -> None:
        for row in rows:
            message = Message.parse(row.role, row.body, id=row.id, key=row.key, parent=row.parent, run_id=row.run_id)
            self.messages[row.key] = message
            self.weight += len(row.body)
            if not row.placed:
                self.pending.append(message)

    @property
    def head(self) -> str | None:
        return self.branch[-1].key if self.branch else None

    @property
    def front(self) -> str | None:
        """The run whose turn it is."""
        return next(iter(self.runs), None)

    @property
    def shown(self) -> list[Message]:
        """What clients see."""
        return [message for message in (*self.branch, *self.pending) if message.role not in ("note", "memo")]

    def path_to(self, key: str | None) -> list[Message]:
        path = []
        while key:
            path.append(self.messages[key])
            key = path[-1].parent
        return path[::-1]

    def move_head(self, key: str | None) -> None:
        self.branch, self._moved = self.path_to(key), True

    def add(self, message: Message, run_id: str, *, placed: bool = True) -> Write:
        body = message.encode()
        message.run_id = run_id
        self.messages[message.key] = message
        self.weight += len(body)
        if placed:
            self._place(message)
        else:
            self.pending.append(message)
        if not self.stored and not self.title:
            self.title = title_from(message.text)
        place = {"key": message.key, "id": message.id, "parent": message.parent, "placed": placed, "run_id": run_id}
        return Write(chats.ADD_MESSAGE, {**self.identity, **place, "role": message.role, **_stored(message, body)})

    def rewrite(self, message: Message) -> list[Write]:
        """In place of the one on the branch that has its key."""
        writes = [Write(chats.CHANGE_MESSAGE, {"message": message.key, **_stored(message, message.encode())})]
        if self.title == title_from(self.messages[message.key].text) != (title := title_from(message.text)):
            self.title = title
            writes.append(Write(chats.CHANGE, {"chat": self.key, "title": title}))
        self.branch[self.branch.index(self.messages[message.key])] = message
        self.messages[message.key] = message
        return writes

    def admit(self, messages: Iterable[Message]) -> list[Write]:
        """Move pending messages to the end of the branch."""
        writes = []
        for message in list(messages):
            self.pending.remove(message)
            self._place(message)
            writes.append(
                Write(chats.CHANGE_MESSAGE, {"message": message.key, "parent": message.parent, "placed": True})
            )
        return writes

    def forget(self, run_id: str) -> None:
        """Take back a queued run that was never stored."""
        del self.runs[run_id]
        for message in [message for message in self.pending if message.run_id == run_id]:
            self.pending.remove(message)
            del self.messages[message.key]

    def _place(self, message: Message) -> None:
        message.parent, self._moved = self.head, True
        self.branch.append(message)

    @property
    def identity(self) -> Json:
        return {"owner": self.owner, "chat_key": self.key}

    def save(self) -> list[Write]:
        """The write for the chat's own row, if it has changed."""
        if not self._moved:
            return []
        was_stored, self.stored, self._moved, self.updated_at = self.stored, True, False, time.time()
        values = {"head": self.head, "updated_at": self.updated_at}
        if was_stored:
            return [Write(chats.CHANGE, {"chat": self.key, **values})]
        names = {"key": self.key, "owner": self.owner, "id": self.id, "title": self.title}
        return [Write(chats.ADD, {**names, **values, "created_at": self.created_at})]


def _stored(message: Message, body: str) -> Json:
    return {"body": body, "words": searchable(message.text) if message.role in ("user", "assistant") else None}


def searchable(text: str) -> str:
    return unicodedata.normalize("NFKC", text[:SEARCHED]).casefold().replace("\0", " ")


def title_from(text: str) -> str:
    words = "".join(letter if letter.isprintable() else " " for letter in text[: TITLE_LENGTH * 4]).split()
    return " ".join(words)[:TITLE_LENGTH] or "New chat"
