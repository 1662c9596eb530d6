"""/api/documents, /api/collections and /api/search"""

from typing import Annotated

import fastapi
from fastapi import APIRouter, Depends, Form, UploadFile
from pydantic import BaseModel, ValidationError
from pydantic_core import from_json

from app.api.common import Caller, Cursor, Limit, Offset, Page, Person, example, next_offset, page, page_example
from app.core.errors import Invalid, NotFound, describe
from app.knowledge.documents.batch import Destination, Receipt, Upload, add_all
from app.knowledge.documents.document import DEFAULT, Document, Hit, Query, Strategy
from app.knowledge.reading.kinds import Kind

router = APIRouter(prefix="/api", tags=["documents"])

ID, MOST_FOUND = "665f1c0a3b2e1d4c9a7f03b58e6d2a41", 1000
DOCUMENT = {"id": ID, "name": "lease.pdf", "collection": "default", "kind": "text", "status": "ready", "passages": 31}
HIT = {"document": "lease.pdf", "text": "Rent is due on the 1st.", "score": 0.9, "source": "lease.pdf, page 2"}


class DocumentView(Document):
    text: str


class Totals(BaseModel, from_attributes=True):
    name: str
    documents: int
    passages: int
    size: int
    embedded: int


async def _filter(
    collection: Annotated[list[str] | None, fastapi.Query(max_length=100)] = None,
    kind: Kind | None = None,
    name: Annotated[list[str] | None, fastapi.Query(max_length=100)] = None,
    where: Annotated[str, fastapi.Query(description='Metadata to match, as in {"year": 2026}.')] = "{}",
) -> Query:
    try:
        return Query(collections=collection, kind=kind, names=name or [], where=from_json(where))
    except ValueError as error:
        raise Invalid(
            describe(error.errors()) if isinstance(error, ValidationError) else "where: give a JSON object."
        ) from None


Filter = Annotated[Query, Depends(_filter)]


@router.post("/documents", responses=page_example({"name": "lease.pdf", "status": "added", "id": ID, "passages": 31}))
async def add_documents(
    caller: Caller,
    file: list[UploadFile],
    collection: Annotated[str, Form()] = DEFAULT,
    metadata: Annotated[str | None, Form(description='A flat JSON object, as in {"year": 2026}.')] = None,
) -> Page[Receipt]:
    """Each `file` can be searched once this has answered. It replaces the collection's document of that name."""
    uploads = [Upload(one.filename or "", one.file, (one.content_type or "").partition(";")[0]) for one in file]
    to = Destination.of(collection, metadata)
    receipts = await add_all(caller.runtime.library.documents, caller.owner, to, uploads)
    if all(receipt.error for receipt in receipts):
        raise Invalid(" ".join(str(receipt.error) for receipt in receipts))
    return Page(items=receipts, next=None)


@router.get("/documents", responses=page_example(DOCUMENT))
async def list_documents(caller: Caller, among: Filter, cursor: Cursor = None, limit: Limit = 50) -> Page[Document]:
    """Newest first."""
    found = await caller.runtime.library.documents.listed(caller.owner, among, cursor or "~", limit + 1)
    return page(found, limit, lambda document: document, lambda document: document.id)


@router.get("/documents/{id}", responses=example(DOCUMENT | {"text": "Rent is due on the 1st."}))
async def get_document(caller: Caller, id: str) -> DocumentView:
    documents = caller.runtime.library.documents
    document = await documents.get(caller.owner, id)
    return DocumentView(**dict(document), text=await documents.text_of(document))


@router.delete("/documents/{id}", responses=example({"deleted": ID}))
async def delete_document(caller: Person, id: str) -> dict[str, str]:
    """It is in no index once this has answered."""
    documents = caller.runtime.library.documents
    await documents.delete(await documents.get(caller.owner, id))
    await documents.purge()
    return {"deleted": id}


@router.get("/collections", responses=page_example({"name": "default", "documents": 1, "passages": 31, "embedded": 1}))
async def list_collections(caller: Caller, cursor: Offset = 0, limit: Limit = 1000) -> Page[Totals]:
    """`embedded` counts the documents that can be found by meaning."""
    rows = await caller.runtime.library.documents.totals(caller.owner)
    items = [Totals.model_validate(row) for row in rows[cursor : cursor + limit]]
    return Page(items=items, next=next_offset(cursor, limit, len(rows)))


@router.delete("/collections/{name:path}", responses=example({"deleted": "default"}))
async def delete_collection(caller: Person, name: str) -> dict[str, str]:
    documents = caller.runtime.library.documents
    await documents.catch_up()
    if not documents.has(caller.owner, name):
        raise NotFound(f"No collection '{name[:100]}'. GET /api/collections lists them.")
    await documents.delete_collection(caller.owner, name)
    await documents.purge()
    return {"deleted": name}


@router.get("/search", responses=page_example(HIT))
async def search(
    caller: Caller,
    q: Annotated[str, fastapi.Query(pattern=r"\S")],
    among: Filter,
    strategy: Strategy = "hybrid",
    cursor: Offset = 0,
    limit: Limit = 10,
) -> Page[Hit]:
    """Passages, best first."""
    query = among.model_copy(update={"text": q, "strategy": strategy, "limit": min(cursor + limit, MOST_FOUND) + 1})
    hits = (await caller.runtime.library.documents.search(caller.owner, query))[:MOST_FOUND]
    return Page(items=hits[cursor : cursor + limit], next=next_offset(cursor, limit, len(hits)))
