"""Where documents and their indexes are kept, and what the spaces of their vectors are called."""

from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any

from app.core.encoding import digest, new_id
from app.core.settings import Settings
from app.db import documents, marks
from app.db.database import Database
from app.db.writer import Write
from app.knowledge.spec import DocumentsSpec

TEXT, HINT, PICTURE = "t", "h", "p"
"""Each ends the name of a space."""

SPACES, INDEX, VECTORS = "spaces", "index", "vectors"
"""The names of marks."""

ImageEmbedder = Callable[[Sequence[Any]], Awaitable[Any]]


@dataclass
class Layout:
    """It is fixed for the life of the process."""

    settings: Settings
    spec: DocumentsSpec
    embed_images: ImageEmbedder | None
    images_by: str | None
    names: tuple[str, str] | None = None
    """On PostgreSQL, which has the documents and their words, its names for the installation and for that index."""

    async def on(self, db: Database) -> "Layout":
        layout = replace(self, spec=self.spec.placed(self.settings))
        if isinstance(self.settings.database, str):
            await db.write(*(Write(marks.SET_ONCE, {"name": name, "value": new_id()}) for name in (SPACES, INDEX)))
            layout.names = await _mark(db, SPACES), await _mark(db, INDEX)
        if not await layout.is_in_force(db):
            await db.write(
                Write(marks.SET, {"name": VECTORS, "value": layout.configured}), Write(documents.UNEMBED, {})
            )
        return layout

    async def is_in_force(self, db: Database) -> bool:
        """Replicas with different embedders would undo each other's work, so that of the last to start holds."""
        return not db.shared or await _mark(db, VECTORS) == self.configured

    @cached_property
    def files(self) -> Path:
        return self.settings.data_dir.resolve() / ("cache/documents" if self.names else "documents")

    @cached_property
    def index(self) -> Path:
        return self.files.with_name("index")

    @cached_property
    def generation(self) -> str:
        """It is new if the index of words has been removed."""
        return self.names[1] if self.names else _mark_in(self.index)

    @cached_property
    def prefix(self) -> str:
        """Of this installation's spaces, on a server that others may use too."""
        return f"narthex_{digest(self.names[0] if self.names else _mark_in(self.files))[:12]}_"

    @cached_property
    def configured(self) -> str:
        """As much of a space's name as is known before the embedder is loaded."""
        place = self.spec.url
        if self.names and place in (None, self.settings.database):  # replicas may reach one database by several URLs
            place = None if place else _mark_in(self.index)
        choices = self.spec.store, place, self.settings.embedding_model, self.images_by
        return self.prefix + digest(self.generation, *choices)[:8]

    def space_for(self, embedder: str) -> str:
        return self.configured + embedder[:8]


async def _mark(db: Database, name: str) -> str:
    return str(row.value) if (row := await db.first(marks.FIND, name=name)) else ""


def _mark_in(folder: Path) -> str:
    folder.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    folder.mkdir(mode=0o700, exist_ok=True)
    if not (file := folder / "id").exists():
        file.write_text(new_id())
    return file.read_text()
