"""Statements on the files of documents, and the way between a file and its rows. The functions block."""

from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any, BinaryIO

from sqlalchemy import bindparam as given
from sqlalchemy import delete, insert, select, tuple_

from app.core.encoding import Json
from app.db.tables import files

PART_BYTES, AT_A_TIME = 2**20, 8

_c = files.c
_of_one = _c.document == given("of")

ADD = insert(files)
DELETE = delete(files).where(_of_one, _c.name == given("called"))
PARTS = (
    select(files)
    .where(_of_one, tuple_(_c.name, _c.part) > tuple_(given("name", type_=_c.name.type), given("part")))
    .order_by(_c.name, _c.part)
    .limit(AT_A_TIME)
)
PARTS_OF = PARTS.where(_c.name.in_(given("names", expanding=True)))


def parts_of(document: Any, name: str, file: BinaryIO) -> Iterator[Json]:
    """An empty file has one."""
    file.seek(part := 0)
    while (data := file.read(PART_BYTES)) or not part:
        yield {"document": document.id, "name": name, "part": part, "owner": document.owner, "data": data}
        part += 1


def parts_in(document: Any, folder: Path, but: str = "") -> Iterator[Json]:
    for path in sorted(folder.rglob("*")):
        if path.is_file() and not path.is_symlink() and (name := path.relative_to(folder).as_posix()) != but:
            with path.open("rb") as file:
                yield from parts_of(document, name, file)


def assemble(parts: Iterable[Any], folder: Path) -> None:
    """They come in order."""
    for part in parts:
        (path := folder / part.name).parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        with path.open("ab") as file:
            file.write(part.data)
