"""Adds several files, of which a bad one costs only itself."""

from collections.abc import Sequence
from typing import BinaryIO, Literal, NamedTuple

from pydantic import BaseModel, Json, ValidationError

from app.core.errors import Invalid, describe
from app.knowledge.documents.document import Collection, Where
from app.knowledge.documents.documents import Added, Documents
from app.knowledge.reading.kinds import Unreadable


class Destination(BaseModel, extra="forbid", defer_build=True):
    collection: Collection
    metadata: Json[Where] | None

    @classmethod
    def of(cls, collection: str, metadata: str | None = None) -> "Destination":
        try:
            return cls.model_validate({"collection": collection, "metadata": metadata or None})
        except ValidationError as error:
            raise Invalid(describe(error.errors())) from None


class Upload(NamedTuple):
    name: str
    file: BinaryIO
    media_type: str = ""


class Receipt(BaseModel):
    name: str
    status: Literal["added", "replaced", "unchanged", "refused"]
    id: str | None = None
    passages: int = 0
    error: str | None = None

    @classmethod
    def refusing(cls, name: str, cause: object) -> "Receipt":
        return cls(name=name, status="refused", error=f"{name[:500]} was refused, as {str(cause).rstrip('.')}.")


async def add_all(documents: Documents, owner: str, to: Destination, uploads: Sequence[Upload]) -> list[Receipt]:
    """All are stored before any is read, so that a crash loses none."""
    stored, names = list[Added | Receipt](), set[str]()
    for name, file, media_type in uploads:
        try:
            if name in names:
                raise Unreadable("another file in the batch has that name")
            names.add(name)
            stored.append(await documents.store(owner, to.collection, name, file, media_type, to.metadata))
        except Unreadable as cause:
            stored.append(Receipt.refusing(name, cause))
    return [await _finished(documents, one) if isinstance(one, Added) else one for one in stored]


async def _finished(documents: Documents, added: Added) -> Receipt:
    try:
        document = await documents.finish(added)
    except Unreadable as cause:
        return Receipt.refusing(added.document.name, cause)
    return Receipt(name=document.name, status=added.outcome, id=document.id, passages=document.passages)
