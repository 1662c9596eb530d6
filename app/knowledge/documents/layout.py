"""Where documents and their indexes are kept, and what the spaces of their vectors are called."""

from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

from app.core.encoding import digest, new_id
from app.core.settings import Settings
from app.knowledge.spec import DocumentsSpec

TEXT, HINT, PICTURE = "t", "h", "p"
"""Each ends the name of a space."""

ImageEmbedder = Callable[[Sequence[Any]], Awaitable[Any]]


@dataclass
class Layout:
    """It is fixed for the life of the process."""

    settings: Settings
    spec: DocumentsSpec
    embed_images: ImageEmbedder | None
    images_by: str | None

    @cached_property
    def files(self) -> Path:
        return self.settings.data_dir.resolve() / "documents"

    @cached_property
    def index(self) -> Path:
        return self.files.with_name("index")

    def folder_of(self, document: str) -> Path:
        return self.files / document

    @cached_property
    def generation(self) -> str:
        """It is new if the index has been removed."""
        return _mark_in(self.index)

    @cached_property
    def prefix(self) -> str:
        """Of this installation's spaces, on a server that others may use too."""
        return f"narthex_{digest(_mark_in(self.files))[:12]}_"

    @cached_property
    def configured(self) -> str:
        """As much of a space's name as is known before the embedder is loaded."""
        choices = self.spec.store, self.spec.url, self.settings.embedding_model, self.images_by
        return self.prefix + digest(self.generation, *choices)[:8]

    def space_for(self, embedder: str) -> str:
        return self.configured + embedder[:8]


def _mark_in(folder: Path) -> str:
    folder.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    folder.mkdir(mode=0o700, exist_ok=True)
    if not (file := folder / "id").exists():
        file.write_text(new_id())
    return file.read_text()
