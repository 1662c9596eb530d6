"""The documents of every owner. Nothing large is loaded until one is added or searched."""

import asyncio
from collections import defaultdict
from collections.abc import AsyncIterator, Awaitable, Callable, Sequence
from contextlib import asynccontextmanager
from functools import partial
from importlib import import_module
from itertools import groupby
from pathlib import Path
from typing import TYPE_CHECKING, Any, BinaryIO, Literal, NamedTuple

from pydantic_ai import BinaryContent

from app.core.encoding import Json, dumps
from app.core.errors import NotFound, StorageError, Unavailable, nearest
from app.core.identity import ADMIN, owner_in, tenant_of
from app.core.loading import importing
from app.core.settings import Settings
from app.db import documents
from app.db.database import Database
from app.db.writer import Write
from app.knowledge.documents import intake
from app.knowledge.documents.document import CHAT, Document, Hit, Query, key_of
from app.knowledge.documents.keeper import Keeper
from app.knowledge.documents.layout import Layout
from app.knowledge.documents.search import Search
from app.knowledge.reading.kinds import Unreadable
from app.knowledge.reading.pieces import HINTS, PASSAGES, Passage, hints_in, passages_in
from app.knowledge.spec import DocumentsSpec, MediaSpec
from app.knowledge.stores.store import Scope
from app.sandbox.spec import SandboxSpec

if TYPE_CHECKING:
    from app.knowledge.embedder import Embedder
    from app.knowledge.reading.reader import Reader


class Added(NamedTuple):
    document: Document
    outcome: Literal["added", "replaced", "unchanged"]


class Documents:
    spec: DocumentsSpec
    media: MediaSpec
    sandbox: SandboxSpec
    """These three change at a reload."""
    keeper: Keeper

    def __init__(
        self,
        settings: Settings,
        embedder: Callable[[], Awaitable["Embedder"]],
        describe: Callable[[str | None, str, BinaryContent], Awaitable[str]],
        on_change: Callable[[], None],
        redact: Callable[[str], str],
    ) -> None:
        self._settings, self._embedder, self._describe, self._on_change = settings, embedder, describe, on_change
        self._redact = redact
        self._held = defaultdict[tuple[str, str], set[str]](set)
        """An owner's collections, under a chat's id or under ""."""
        self._workers: dict[bool, Any] = {}
        """Attachments have their own, so that no chat waits behind an ingest."""
        self._adding = asyncio.Lock()

    @asynccontextmanager
    async def open(self, db: Database, layout: Layout) -> AsyncIterator[None]:
        self._db, self._revisions = db, db.revisions
        self.keeper = Keeper(db, await layout.on(db), self._read, self._embedder, self._redact)
        async with self._revisions.open():
            for row in await db.read(documents.COLLECTIONS):
                self._held[row.owner, _chat_of(row.collection)].add(row.collection)
            self._on_change()
            self._revisions.follow("documents", self._reload)
            keeping = asyncio.create_task(self.keeper.keep())
            try:
                yield
            finally:
                keeping.cancel()
                await asyncio.wait([keeping])
                await self.keeper.close()
                for workers in self._workers.values():
                    await workers.close()

    @property
    def exist(self) -> bool:
        return bool(self._held)

    def folder_of(self, document: Document) -> Path:
        return self.keeper.folders.of(document.id)

    def has(self, owner: str, collection: str) -> bool:
        return collection in self._held.get((owner, _chat_of(collection)), ())

    def collections(self, owner: str, chat_id: str) -> list[str]:
        """Those that a run in this chat may search."""
        own = (name for chat in {"", chat_id} for name in self._held.get((owner, chat), ()))
        return sorted({*own, *self._borrowed(owner)})

    def _borrowed(self, owner: str) -> dict[str, str]:
        """The collections that the tenant's admin shares, each with that owner. One's own of that name hides it."""
        lender = owner_in(tenant_of(owner), ADMIN)
        return {name: lender for name in self.spec.shared if self.has(lender, name) and not self.has(owner, name)}

    async def catch_up(self) -> None:
        """With what other replicas have done."""
        await self._revisions.catch_up()

    async def _reload(self, owners: Sequence[str]) -> None:
        rows, existed = await self._db.read(documents.COLLECTIONS_OF, owners=owners), self.exist
        for key in [key for key in self._held if key[0] in owners]:
            del self._held[key]
        for row in rows:
            self._held[row.owner, _chat_of(row.collection)].add(row.collection)
        if existed != self.exist:
            self._on_change()

    async def _write(self, owner: str, collection: str, *writes: Write) -> None:
        """Those that may begin or end a collection."""
        await self._revisions.write("documents", [owner], *writes)
        await self._recount(owner, collection)

    async def _recount(self, owner: str, collection: str) -> None:
        self.keeper.woken.set()
        if self._db.shared:
            return await self.catch_up()
        held = await self._db.first(documents.ANY_IN, whose=owner, among=collection)
        key, existed = (owner, _chat_of(collection)), self.exist
        (self._held[key].add if held else self._held[key].discard)(collection)
        if not self._held[key]:
            del self._held[key]
        return self._on_change() if existed != self.exist else None

    async def reader(self, *, for_a_chat: bool = True) -> "Reader":
        module = await importing(lambda: import_module("app.knowledge.reading.reader"))
        workers = self._workers.setdefault(
            for_a_chat, module.Workers("app.knowledge.reading.work", self._settings.environment, 2, 60)
        )
        reader: Reader = module.Reader(self._settings, self.spec, self.media, self.sandbox, workers)
        return reader

    async def _read(self, document: Document, folder: Path) -> int:
        """An attached picture is shown to the agent's own model, unless another is to look at it."""
        model, attached = self.media.vision_model, bool(_chat_of(document.collection))
        describe = partial(self._describe, model, document.owner) if model or not attached else None
        return await (await self.reader(for_a_chat=attached)).read(folder, document.media_type, describe)

    async def store(
        self, owner: str, collection: str, name: str, file: BinaryIO, claimed: str = "", metadata: Json | None = None
    ) -> Added:
        """Once this returns, the file will be read, whatever happens. With no `metadata`, it keeps what it had."""
        most = self._settings.max_request_bytes
        new = await asyncio.to_thread(intake.examined, owner, collection, name, file, claimed, metadata or {}, most)
        return await asyncio.shield(self._store(new, file, metadata is None))

    async def _store(self, new: Document, file: BinaryIO, inherits: bool) -> Added:
        async with self._adding:
            versions = map(Document.model_validate, await self._db.read(documents.VERSIONS, **new.named))
            old = next((version for version in versions if version.status != "failed"), None)
            new.metadata = old.metadata if old and inherits else new.metadata
            if old and old.sha256 == new.sha256:
                if old.metadata != new.metadata:
                    await self.keeper.change(old.id, metadata=new.metadata)
                return Added(old, "unchanged")
            try:
                original = await self.keeper.folders.keep_original(new, file)
                await self._revisions.write("documents", [new.owner], Write(documents.ADD, dict(new)), *original)
            except (OSError, StorageError) as error:
                await self.keeper.folders.remove(new.id)
                raise StorageError(f"{new.name} could not be stored: {error}") from None
        self.keeper.expect(new)
        await self._recount(new.owner, new.collection)
        return Added(new, "replaced" if old else "added")

    async def finish(self, added: Added, *, embedded: bool = True) -> Document:
        """Wait until it can be searched. One that fails leaves no record, since the caller has been told."""
        id = added.document.id
        await self.keeper.make_ready(id)
        if (document := await self.keeper.find(id)) and document.status == "failed":
            await self._write(document.owner, document.collection, Write(documents.REMOVE, {"document": id}))
        if not document or document.status != "ready":
            raise Unreadable(
                (document and document.error) or "another request replaced or removed it while it was being read"
            )
        if embedded:
            await self.keeper.embed(id)
        return document

    async def get(self, owner: str, id: str) -> Document:
        if not (document := await self.keeper.find(id)) or document.owner != owner or document.status == "deleted":
            raise NotFound(f"No document '{id[:100]}'. GET /api/documents lists them.")
        return document

    async def listed(self, owner: str, query: Query, before: str = "~", limit: int | None = None) -> list[Document]:
        await self.catch_up()
        found = documents.matching(owner, query.collections, query.kind, query.names, query.where)
        return [Document.model_validate(row) for row in await self._db.read(documents.page(found, before, limit))]

    async def ready_in(self, owner: str, collection: str) -> list[Document]:
        """Oldest first."""
        listed = await self.listed(owner, Query(collections=[collection]))
        _check_known([collection], sorted(self._held.get((owner, ""), ())))
        return [one for one in listed if one.status == "ready"][::-1]

    async def totals(self, owner: str) -> Sequence[Any]:
        return await self._db.read(documents.TOTALS, owner=owner, space=self.keeper.space)

    async def passages_of(self, document: Document, *, pictures: bool = True) -> list[Passage]:
        """Their `pictures` are then in the document's folder."""
        if document.status != "ready":
            return []
        try:
            async with self.keeper.folders.opened(document.id, PASSAGES) as folder:
                passages = await asyncio.to_thread(list, passages_in(folder))
        except FileNotFoundError:
            raise NotFound(f"{document.name} has been deleted or replaced.") from None
        if pictures and (names := [passage.picture for passage in passages if passage.picture]):
            await self.keeper.folders.show(document.id, names)
        return passages

    async def text_of(self, document: Document) -> str:
        pieces = groupby(await self.passages_of(document, pictures=False), lambda passage: passage.place)
        return "\n\n".join("".join(passage.text for passage in piece) for _, piece in pieces)

    async def hints_of(self, document: Document) -> dict[str, list[str]]:
        async with self.keeper.folders.opened(document.id, HINTS) as folder:
            return await asyncio.to_thread(hints_in, folder)

    async def add_hints(self, document: Document, hints: dict[str, list[str]]) -> None:
        await self.keeper.embed(document.id)  # so that no embedding of the old hints is under way
        kept = await self.keeper.folders.keep_hints(document, dumps(await self.hints_of(document) | hints).encode())
        await self.keeper.change(document.id, *kept, embedded="")
        await self.keeper.embed(document.id)

    async def delete(self, document: Document) -> None:
        """With its other versions. It is out of sight at once, and gone once it is purged."""
        failed = Write(documents.REMOVE, {"document": document.id})  # which replaced nothing
        deletion = failed if document.status == "failed" else Write(documents.DELETE_NAMED, document.named)
        await self._write(document.owner, document.collection, deletion)

    async def delete_collection(self, owner: str, collection: str, *along: Write) -> None:
        """In one transaction with the other writes."""
        await self.catch_up()
        if not self.has(owner, collection):
            return await self._db.write(*along)
        deletion = Write(documents.DELETE_COLLECTION, {"whose": owner, "among": collection})
        return await self._write(owner, collection, deletion, *along)

    async def purge(self) -> None:
        try:
            await asyncio.shield(self.keeper.purge())
        except Exception as error:
            raise Unavailable(
                self._redact(f"It is out of sight, and will be purged once the store works: {error}")
            ) from None

    async def search(self, owner: str, query: Query, chat_id: str | None = None) -> list[Hit]:
        """From within a chat, the attachments of other chats are not seen."""
        await self.catch_up()
        everywhere = chat_id is None and query.collections is None and query.strategy != "federated"
        known = self.collections(owner, chat_id or "")
        if chat_id is None:
            known += [name for name in query.collections or () if self.has(owner, name)]
        _check_known(query.collections or (), known)
        if everywhere and self._borrowed(owner):
            known += [name for (whose, _), names in self._held.items() if whose == owner for name in names]
            everywhere = False
        chosen = None if everywhere else sorted(set(query.collections or known))
        groups = [[name] for name in chosen or ()] if query.strategy == "federated" else [chosen]
        scopes = [scope for group in groups if (scope := await self._scope(owner, group, query)).keys]
        if not (scopes and self.exist):
            return []
        await self.keeper.await_indexes({owner, *self._borrowed(owner).values()}, vectors=query.strategy == "vector")
        return await Search(self._db, self.keeper, await self.keeper.index(), query).within(scopes)

    async def _scope(self, owner: str, collections: list[str] | None, query: Query) -> Scope:
        borrowed = self._borrowed(owner)
        held = {name: borrowed.get(name, owner) for name in collections or ()}
        if query.kind or query.names or query.where:
            ids = []
            for holder in {owner, *held.values()}:
                among = collections and [name for name in held if held[name] == holder]
                found = documents.matching(holder, among, query.kind, query.names, query.where)
                ids += [id for (id,) in await self._db.read(documents.ids_of(found))]
            return Scope("document", ids)
        if collections is None:
            return Scope("owner", [key_of(owner)])
        return Scope("collection", [key_of(holder, name) for name, holder in held.items()])


def _check_known(wanted: Sequence[str], known: Sequence[str]) -> None:
    for name in set(wanted).difference(known):
        raise NotFound(f"No collection '{name[:100]}'. {nearest(name[:100], known)}"[:1000])


def _chat_of(collection: str) -> str:
    return collection.removeprefix(CHAT) if collection.startswith(CHAT) else ""
