"""What every vector store does."""

from collections.abc import Sequence
from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING, Literal, NamedTuple, Protocol

from app.core.errors import Unavailable
from app.knowledge.spec import DocumentsSpec

if TYPE_CHECKING:
    from app.knowledge.lexical import Floats

FIELDS = ("owner", "collection", "document")


class Entry(NamedTuple):
    """Each of these is a key of ours, and never a user's text."""

    id: str
    owner: str
    collection: str
    document: str


class Scope(NamedTuple):
    """The entries whose field is one of the keys."""

    field: Literal["owner", "collection", "document"]
    keys: Sequence[str]


Ranking = list[tuple[str, float]]
"""Ids with their scores, best first."""


class Store(Protocol):
    """A space holds the unit vectors of one model. The methods block, and writes come from one thread."""

    def spaces(self) -> Sequence[str]: ...

    def create(self, space: str, size: int) -> None: ...

    def add(self, space: str, entries: Sequence[Entry], vectors: "Floats") -> None: ...

    def nearest(self, space: str, vector: "Floats", scope: Scope, limit: int) -> Ranking:
        """By cosine."""

    def delete(self, space: str, documents: Sequence[str]) -> None: ...

    def tidy(self, space: str, *, purge: bool) -> None:
        """Keep searches fast. A purge also takes what was deleted off the disk, as far as the store can."""

    def drop(self, space: str) -> None: ...

    def close(self) -> None: ...


def open_store(spec: DocumentsSpec, folder: Path) -> Store:
    try:
        module = import_module(f"{__package__}.{spec.store.replace('-', '_')}")
    except ImportError as error:
        raise Unavailable(f"{error.name} is not installed. Install narthex[{spec.store}].") from None
    folder.mkdir(parents=True, exist_ok=True)
    store: Store = module.Vectors(spec, folder)
    return store
