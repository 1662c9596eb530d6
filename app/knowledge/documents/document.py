"""A document, a question about documents, and a passage that is found."""

from typing import Annotated, Any, Literal

from pydantic import BaseModel, Field, StrictBool, StrictFloat, StrictInt, StrictStr

from app.core.encoding import Json, digest
from app.knowledge.reading.kinds import Kind

DEFAULT, CHAT = "default", "chat:"
"""A chat's attachments are in a collection of their own, whose name no user's collection can have."""

Collection = Annotated[str, Field(pattern=r"^\w[\w .-]*$", max_length=100)]  # as {0,99}, it compiles to 9 MB
Key = Annotated[str, Field(pattern=r"^[a-zA-Z0-9_][a-zA-Z0-9_ .-]{0,63}$")]
Whole = Annotated[StrictInt, Field(ge=-(2**63), lt=2**63)]
Where = Annotated[dict[Key, StrictStr | StrictBool | Whole | StrictFloat], Field(max_length=32)]
Strategy = Literal["hybrid", "lexical", "vector", "parent_child", "multi_vector", "federated"]


class Document(BaseModel, from_attributes=True):
    id: str
    owner: str = Field(exclude=True)
    name: str
    collection: str
    kind: Kind
    media_type: str
    size: int
    sha256: str
    metadata: Json
    status: Literal["pending", "ready", "failed", "deleted"] = "pending"
    error: str | None = None
    passages: int = 0
    created_at: float
    indexed: str = Field("", exclude=True)
    embedded: str = Field("", exclude=True)

    @property
    def named(self) -> Json:
        """For a statement on all of its versions."""
        return {"whose": self.owner, "among": self.collection, "called": self.name}


class Query(BaseModel, defer_build=True):
    text: str = ""
    strategy: Strategy = "hybrid"
    collections: list[str] | None = None
    kind: Kind | None = None
    names: list[str] = []
    where: Where = {}
    limit: Annotated[int, Field(ge=1, le=1000)] = 5


class Hit(BaseModel):
    document: str
    text: str
    score: float
    source: str = Field(description="As it is to be cited.")
    page: int | None
    kind: Kind
    collection: str
    document_id: str
    metadata: dict[str, Any]


def key_of(owner: str, collection: str | None = None) -> str:
    """What stands in the indexes for an owner, or for one of their collections."""
    return digest(owner, collection)[:16]


def cited(name: str, place: str) -> str:
    return f"{name}, {place}" if place else name
