"""Copies a whole installation between PostgreSQL and a SQLite file with its documents' folders. It blocks."""

from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from sqlalchemy import URL, Connection, Select, Table, create_engine, delete, event, insert, select
from sqlalchemy.exc import DBAPIError

from app.core.encoding import dumps
from app.core.errors import Conflict, StorageError
from app.db import files, tables
from app.db.postgres.connections import ENGINE, adapt, name_of, parameters
from app.db.postgres.database import DRIVER
from app.db.schema import migrate
from app.db.tables import documents, marks

FLEETING = ("tenures", "orders", "revisions")
"""They are about the replicas that are running."""
COPIED = [table for table in tables.metadata.sorted_tables if table.name not in (*FLEETING, "files")]
# These name what is outside the database, which a copy must not share with its source.
_IS_LOCAL = marks.c.name.in_(["installation", "spaces", "index", "vectors"]) | marks.c.name.startswith("writer ")
FETCHED, MOST_ROWS, MOST_BYTES = 16, 1000, 4 * 2**20


def to_postgres(file: Path, folders: Path, url: str, *, replace: bool = False) -> dict[str, int]:
    """In one transaction. Both have the present schema, and no gateway. Gives the number of rows in each table."""
    with _sqlite(file) as source, _postgres(url) as target:
        if replace:
            for table in (table for table in reversed(tables.metadata.sorted_tables) if table is not marks):
                target.execute(delete(table))
        elif _has_data(target):
            raise Conflict(f"{name_of(url)} has data already. Give a new, empty database.")
        # With its name for its spaces, a gateway drops the vectors of what was replaced.
        target.execute(delete(marks).where(marks.c.name != "spaces"))
        counts = {table.name: _add(target, table, _rows(source, table)) for table in COPIED}
        for document in source.execute(select(documents).where(documents.c.status.in_(["pending", "ready"]))):
            if not _add(target, tables.files, files.parts_in(document, folders / document.id)):
                raise Conflict(f"{folders / document.id} is missing, which has the document {document.name}.")
        target.commit()
    return counts


def from_postgres(url: str, file: Path, folders: Path) -> None:
    """As it stood at one moment."""
    with _sqlite(file) as target, _postgres(url) as source:
        migrate(target.engine, str(file), "BEGIN IMMEDIATE")
        source.execution_options(isolation_level="REPEATABLE READ", postgresql_readonly=True)
        for table in COPIED:
            _add(target, table, _rows(source, table))
        kept = select(tables.files).join(documents).where(documents.c.status.in_(["pending", "ready"]))
        for part in _streamed(source, kept.order_by(*tables.files.primary_key)):
            files.assemble([part], folders / part.document)
        target.commit()


def has_data(url: str) -> bool:
    with _postgres(url) as connection:
        return _has_data(connection)


def _has_data(connection: Connection) -> bool:
    return any(connection.execute(select(table).limit(1)).first() for table in COPIED if table is not marks)


def _streamed(source: Connection, statement: Select[Any]) -> Iterator[Any]:
    with source.execute(statement.execution_options(yield_per=FETCHED)) as rows:
        yield from rows


def _rows(source: Connection, table: Table) -> Iterator[Mapping[str, Any]]:
    found = select(table).where(~_IS_LOCAL) if table is marks else select(table)
    return (row._asdict() for row in _streamed(source, found))


def _add(target: Connection, table: Table, rows: Iterable[Mapping[str, Any]]) -> int:
    batch, size, count = list[Mapping[str, Any]](), 0, 0
    for row in rows:
        batch.append(row)
        size += sum(map(_size, row.values()))
        if len(batch) == MOST_ROWS or size > MOST_BYTES:
            target.execute(insert(table), batch)
            batch, size = [], 0
        count += 1
    if batch:
        target.execute(insert(table), batch)
    return count


def _size(value: Any) -> int:
    return len(dumps(value) if isinstance(value, dict | list) else value if isinstance(value, str | bytes) else "")


@contextmanager
def _connected(url: URL | str, **options: Any) -> Iterator[Connection]:
    engine = create_engine(url, **options)
    if engine.name == "postgresql":
        event.listen(engine, "connect", adapt)
    try:
        with engine.connect() as connection:
            yield connection
    except DBAPIError as error:
        raise StorageError(f"Nothing was copied: {str(error.orig).splitlines()[0].rstrip('.')}.") from None
    finally:
        engine.dispose()


def _sqlite(file: Path) -> Any:
    return _connected(URL.create("sqlite", database=str(file)), json_serializer=dumps, hide_parameters=True)


def _postgres(url: str) -> Any:
    return _connected(DRIVER, connect_args=parameters(url), **ENGINE)
