"""Keeps, corrects and forgets memories. SQL is their record."""

import asyncio
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import Any

from app.core.encoding import new_id, well_formed
from app.core.errors import Invalid, NotFound
from app.core.scrubbing import scrubbed
from app.db import memories
from app.db.database import Database
from app.db.revisions import Overtaken
from app.db.writer import Write
from app.knowledge.memory.memory import Entity, Memory, Note, Viewer, concepts_in, folded
from app.knowledge.memory.shelf import Item, Shelf
from app.knowledge.spec import MemorySpec


class Memories:
    _db: Database

    def __init__(self, redact: Callable[[str], str], on_forget: Callable[[], None]) -> None:
        self._redact, self._on_forget, self.spec = redact, on_forget, MemorySpec()
        self.holders: set[str] = set()
        """All who have had any, so that a turn of anyone else costs nothing."""
        self.changes = 0
        self._shelves: dict[str, Shelf] = {}
        self._lock = asyncio.Lock()

    async def open(self, db: Database) -> None:
        self._db, self._revisions = db, db.revisions
        self._revisions.follow("memories", self._outdate)
        self.holders |= {row.holder for row in await db.read(memories.HOLDERS)}

    async def catch_up(self) -> None:
        """With what other replicas have done."""
        await self._revisions.catch_up()

    async def _outdate(self, holders: Sequence[str]) -> None:
        self.holders.update(holders)
        self.changes += 1
        for holder in self._shelves.keys() & holders:
            self._shelves[holder].due += 1

    async def shelf(self, holder: str) -> Shelf:
        if (shelf := self._shelves.get(holder)) and shelf.loaded == shelf.due:
            return shelf
        async with self._lock:
            return await self._loaded(holder)

    async def _loaded(self, holder: str) -> Shelf:
        shelf = self._shelves[holder] = self._shelves.get(holder) or Shelf(self._db, holder)
        if shelf.loaded != shelf.due:
            await shelf.load()
        return shelf

    def clean(self, text: str) -> str:
        return scrubbed(self._redact(well_formed(text).replace("\0", "")))

    def _entities(self, text: str, given: Sequence[Entity]) -> list[Entity]:
        return [entity.model_copy(update={"name": self.clean(entity.name)}) for entity in given] or concepts_in(text)

    async def remember(self, viewer: Viewer, note: Note, kind: str = "fact") -> tuple[Memory, Memory | None]:
        """With the one that it supersedes. A text that is there already is only refreshed, so this can be repeated."""
        if note.scope == "chat" and not viewer.chat_id:
            raise Invalid("chat_id: name the chat that this is to be remembered in.")
        return await asyncio.shield(self._remember(viewer, note, kind))

    async def _remember(self, viewer: Viewer, note: Note, kind: str) -> tuple[Memory, Memory | None]:
        async with self._lock:
            while True:
                await self.catch_up()
                with suppress(Overtaken):
                    return await self._place(viewer, note, kind, self._revisions.seen)

    async def _place(self, viewer: Viewer, note: Note, kind: str, as_of: int) -> tuple[Memory, Memory | None]:
        holder, now = viewer.holder("lessons" if kind == "lesson" else note.scope), time.time()
        shelf, text, subject = await self._loaded(holder), self.clean(note.text), self.clean(note.subject)
        same = shelf.by_text.get(hash(folded(text)), "")
        if note.replaces and note.replaces not in shelf.items and not same:
            raise NotFound(f"replaces: there is no current memory '{note.replaces[:100]}' in the scope {note.scope}.")
        replaced = note.replaces or (subject and shelf.by_subject.get(folded(subject), ""))
        concerned = shelf.items.keys() & {same, replaced}
        found = {memory.id: memory for memory in await self.among(list(concerned))} if concerned else {}
        before = viewer.check(found[replaced]) if replaced in found and replaced != same else None
        if same in found:
            return await self._retell(found[same], viewer, note, before, as_of), before
        own = {
            "text": text,
            "subject": subject or (before.subject if before else ""),
            "entities": self._entities(text, note.entities),
        }
        memory = Memory.model_validate(
            dict(note)
            | own
            | {"id": (id := new_id()), "line": before.line if before else id, "kind": kind, "holder": holder}
            | {"owner": viewer.owner, "chat_id": viewer.chat_id, "created_at": now, "updated_at": now}
            | {"pinned": note.pinned or bool(before and before.pinned)}
        )
        retired = [Write(memories.CHANGE, {"memory": before.id, "superseded_by": id})] if before else []
        await self._revisions.write("memories", [holder], Write(memories.ADD, dict(memory)), *retired, as_of=as_of)
        shelf.remove(before.id if before else "")
        shelf.add(Item.of(memory))
        self.holders.add(holder)
        self.changes += 1
        return memory, before

    async def _retell(self, old: Memory, viewer: Viewer, note: Note, before: Memory | None, as_of: int) -> Memory:
        writes = []
        if viewer.chat_id and old.chat_id and (viewer.owner, viewer.chat_id) != (old.owner, old.chat_id):
            again = {"memory_id": old.id, "owner": viewer.owner, "chat_id": viewer.chat_id}
            writes.append(Write(memories.ADD_RETELLING, again))
        if before:
            writes.append(Write(memories.CHANGE, {"memory": before.id, "superseded_by": old.id}))
            writes.append(Write(memories.JOIN_LINE, {"first": before.line, "line": old.line}))
        # Told outside any chat, it is no chat's to take with it.
        values: dict[str, Any] = {"chat_id": viewer.chat_id and old.chat_id, "updated_at": time.time()}
        if viewer.may_change(old):
            values["subject"] = self.clean(note.subject) or old.subject or (before.subject if before else "")
            values["asked"] = old.asked or note.asked
            values["pinned"] = old.pinned or note.pinned or bool(before and before.pinned)
        retold = await self._change(old, values, *writes, as_of=as_of)
        (await self._loaded(old.holder)).remove(before.id if before else "")
        return retold

    async def among(self, ids: Sequence[str]) -> list[Memory]:
        found = {row.id: Memory.model_validate(row) for row in await self._db.read(memories.AMONG, ids=ids)}
        return [found[id] for id in ids if id in found]

    async def get(self, id: str, may_see: Callable[[Memory], bool]) -> Memory:
        for memory in filter(may_see, await self.among([well_formed(id)])):
            return memory
        raise NotFound(f"No memory '{id[:100]}'.")

    async def was_asked(self, memory: Memory) -> bool:
        """Whether a user asked to keep any of those that it superseded."""
        return bool(await self._db.first(memories.ASKED_IN_LINE, first=memory.line))

    async def recent(self, owner: str, before: str, limit: int) -> list[Memory]:
        rows = await self._db.read(
            memories.RECENT_OF_OWNER, owner=owner, team=Viewer(owner).holder("team"), before=before, limit=limit
        )
        return [Memory.model_validate(row) for row in rows]

    async def change(self, memory: Memory, **values: Any) -> Memory:
        if "text" in values:
            text = values["text"] = self.clean(values["text"])
            named = [entity for entity in memory.entities if folded(entity.name) in folded(text)]
            values |= {"entities": list({*named, *concepts_in(text)}), "embedder": None, "vector": None, "asked": True}
        async with self._lock:
            changed = await asyncio.shield(self._change(await self.get(memory.id, bool), values))
        self._on_forget()
        return changed

    async def _change(self, memory: Memory, values: dict[str, Any], *also: Write, as_of: int | None = None) -> Memory:
        change, shelf = Write(memories.CHANGE, {"memory": memory.id, **values}), await self._loaded(memory.holder)
        await self._revisions.write("memories", [memory.holder], change, *also, as_of=as_of)
        changed = memory.model_copy(update=values)
        if not memory.superseded_by:
            shelf.add(Item.of(changed))
        self.changes += 1
        return changed

    async def forget(self, *doomed: Memory) -> None:
        """A current memory takes with it those that it superseded."""
        writes = (
            Write(memories.DELETE, {"memory": one.id})
            if one.superseded_by
            else Write(memories.DELETE_LINE, {"first": one.line})
            for one in doomed
        )
        async with self._lock:
            for memory in doomed:
                (await self._loaded(memory.holder)).remove(memory.id)
            await self._write_away(list(writes), [memory.holder for memory in doomed])

    async def forget_owner(self, owner: str) -> None:
        """Whatever theirs had superseded stands again."""
        writes = [Write(step, {"whose": owner}) for step in (memories.REVIVE_AFTER_OWNER, memories.DELETE_OF_OWNER)]
        async with self._lock:
            holders = [row.holder for row in await self._db.read(memories.HOLDERS_OF, owner=owner)]
            await self._write_away(writes, holders, drop=True)

    async def forget_chat(self, owner: str, chat_id: str) -> None:
        """What was learnt only in it goes, and whatever that had superseded stands again."""
        chat = {"whose": owner, "chat": chat_id}
        await self.catch_up()
        async with self._lock:
            rows = await self._db.read(memories.IN_CHAT, **chat) if self.holders else []
            writes = [Write(memories.DELETE_RETELLINGS, chat)] if self.holders else []
            writes += [
                Write(step, chat) for step in (memories.HAND_ON, memories.REVIVE, memories.DELETE_IN_CHAT) if rows
            ]
            await self._write_away(writes, [row.holder for row in rows], drop=True)

    async def _write_away(self, writes: Sequence[Write], holders: Sequence[str], *, drop: bool = False) -> None:
        try:
            if writes:
                await self._revisions.write("memories", holders, *writes)
                self.changes += 1
        except BaseException:
            self._shelves.clear()
            raise
        for holder in holders if drop else ():
            self._shelves.pop(holder, None)
        self._on_forget()
