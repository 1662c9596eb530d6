"""Puts a file on disk, whole, before anything is promised about it. It blocks."""

import hashlib
import os
import shutil
import time
import unicodedata
from pathlib import Path
from typing import BinaryIO

from app.core.encoding import Json, new_id, well_formed
from app.knowledge.documents.document import Document
from app.knowledge.reading.kinds import HEAD, Unreadable, kind_of, media_type_of
from app.knowledge.reading.pieces import ORIGINAL

LONGEST_NAME = 500


def examined(
    owner: str, collection: str, name: str, file: BinaryIO, claimed: str, metadata: Json, most: int
) -> Document:
    name = unicodedata.normalize("NFC", "".join(filter(str.isprintable, " ".join(well_formed(name).split()))))
    if not 0 < len(name) <= LONGEST_NAME:
        raise Unreadable(f"its name must have 1 to {LONGEST_NAME} characters")
    if (size := file.seek(0, os.SEEK_END)) > most:
        raise Unreadable(f"it is over {most} bytes, which is NARTHEX_MAX_REQUEST_BYTES")
    file.seek(0)
    media_type = media_type_of(file.read(HEAD), name, claimed)
    file.seek(0)
    return Document(
        id=new_id(),
        owner=owner,
        name=name,
        collection=collection,
        kind=kind_of(media_type),
        media_type=media_type,
        size=size,
        sha256=hashlib.file_digest(file, "sha256").hexdigest(),  # type: ignore[call-overload]
        metadata={key: _storable(value) for key, value in metadata.items()},
        created_at=time.time(),
    )


def _storable(value: object) -> object:
    """PostgreSQL can't look into JSON that has a NUL in it."""
    return value.replace("\0", "\N{REPLACEMENT CHARACTER}") if isinstance(value, str) else value


def keep(file: BinaryIO, folder: Path) -> None:
    folder.parent.mkdir(mode=0o700, exist_ok=True)
    folder.mkdir()
    file.seek(0)
    with (folder / ORIGINAL).open("wb") as copy:
        shutil.copyfileobj(file, copy)
        copy.flush()
        os.fsync(copy.fileno())
    for parent in (folder, folder.parent):
        os.fsync(descriptor := os.open(parent, os.O_RDONLY))
        os.close(descriptor)
