"""Exports or erases all that the gateway holds of one owner."""

import asyncio
import json
from collections.abc import AsyncIterator
from contextlib import suppress

from app.core.encoding import Json, dumps, new_id
from app.core.errors import NotFound
from app.core.identity import Identity, owner_in, tenant_of
from app.db import owners
from app.db.writer import Write
from app.knowledge.documents.document import Document, Query
from app.runtime.runtime import Runtime

FIRST = ("keys", "schedules", "firings")
"""They go before the rest, or they could make more of it."""


async def export(runtime: Runtime, by: Identity, owner: str) -> AsyncIterator[str]:
    """As JSON Lines: a row each, with the name of its `table`."""
    await runtime.team.audit.record("owner_exported", by.owner, owner=owner)
    after = None
    for table in owners.EXPORTED:
        while rows := await runtime.db.read(owners.rows_of(table, owner, after)):
            for row in rows:
                more = await _text_of(runtime, Document.model_validate(row)) if table.name == "documents" else {}
                yield await asyncio.to_thread(_line, table.name, row._asdict() | more)
            after = [rows[-1]._mapping[column] for column in table.primary_key.columns]
        after = None


async def _text_of(runtime: Runtime, document: Document) -> Json:
    with suppress(NotFound):  # it is being deleted
        passages = await runtime.library.documents.passages_of(document, pictures=False)
        return {"passages": [passage.text for passage in passages]}
    return {}


def _line(table: str, row: Json) -> str:
    if table == "messages":
        row["body"] = json.loads(row["body"])
    return dumps({"table": table, **row}) + "\n"


async def erase(runtime: Runtime, by: Identity, owner: str) -> None:
    """If it is cut off, it can be done again. What was spent stays with the tenant, under no name."""
    db, library, whose = runtime.db, runtime.library, {"whose": owner}
    for statement in owners.ANY:
        if await db.first(statement, owner=owner):
            break
    else:
        raise NotFound(f"Nothing is held of '{owner}'. A tenant's owner is written TENANT/NAME.")
    await db.write(*(Write(owners.ERASE[table], whose) for table in FIRST))
    runtime.team.keys.forget()
    while chats := await db.read(owners.CHATS, owner=owner):
        for chat in chats:
            await runtime.discard(owner, chat.id)
    for collection in {document.collection for document in await library.documents.listed(owner, Query())}:
        await library.documents.delete_collection(owner, collection)
    await library.documents.purge()
    for name in await library.knowledge.code.of(owner):
        await library.knowledge.code.delete(owner, name)
    await library.knowledge.memories.forget_owner(owner)
    await library.knowledge.graph.purge()
    await db.write(
        Write(owners.DISOWN_SPENDING, whose | {"owner": owner_in(tenant_of(owner), f"(erased {new_id()[-8:]})")}),
        *(Write(statement, whose) for statement in owners.ERASE.values()),
        runtime.team.audit.entry("owner_erased", by.owner, owner=owner),
    )
    await runtime.team.vault.announce_erasure(owner)
    await library.pool.forget(owner)
    await db.scrub()
