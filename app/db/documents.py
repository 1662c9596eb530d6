"""Statements on documents."""

from collections.abc import Mapping, Sequence
from typing import Any

from sqlalchemy import Select, Text, case, cast, delete, func, insert, literal_column, or_, select, update
from sqlalchemy import bindparam as given

from app.db.tables import documents

_c, _other = documents.c, documents.alias().c
PENDING, READY, DELETED = (literal_column(f"'{name}'", Text) for name in ("pending", "ready", "deleted"))


def _named(columns: Any) -> tuple[Any, ...]:
    return columns.owner == given("whose"), columns.collection == given("among"), columns.name == given("called")


ADD = insert(documents)
CHANGE = update(documents).where(_c.id == given("document"), _c.status != DELETED)
REMOVE = delete(documents).where(_c.id == given("document"))
FIND = select(documents).where(_c.id == given("id"))
AMONG = select(documents).where(_c.id.in_(given("ids", expanding=True)))
VERSIONS = select(documents).where(*_named(_c), _c.status != DELETED).order_by(_c.id.desc())
_newest = select(func.max(_other.id)).where(*_named(_other), _other.status == READY).scalar_subquery()
SUPERSEDE = update(documents).where(*_named(_c), _c.status != PENDING, _c.id < _newest).values(status=DELETED)
DELETE_NAMED = update(documents).where(*_named(_c)).values(status=DELETED)
DELETE_COLLECTION = update(documents).where(*_named(_c)[:2]).values(status=DELETED)
WITH_STATUS = select(documents).where(_c.status == given("status")).order_by(_c.id).limit(1000)
COLLECTIONS = select(_c.owner, _c.collection).where(_c.status != DELETED).distinct()
COLLECTIONS_OF = COLLECTIONS.where(_c.owner.in_(given("owners", expanding=True)))
UNEMBED = update(documents).where(_c.embedded != "").values(embedded="")
IDS = select(_c.id)
ANY = IDS.limit(1)
ANY_IN = select(_c.id).where(*_named(_c)[:2], _c.status != DELETED).limit(1)
BEHIND = (
    select(documents)
    .where(_c.status == READY, _c.id > given("after"))
    .where(or_(_c.indexed != given("index"), ~_c.embedded.startswith(given("space"))))
    .order_by(_c.id)
    .limit(100)
)
BEHIND_OF = BEHIND.where(_c.owner.in_(given("owners", expanding=True)))
TOTALS = (
    select(
        _c.collection.label("name"),
        func.count().label("documents"),
        func.sum(_c.passages).label("passages"),
        func.sum(_c.size).label("size"),
        func.sum(case((_c.embedded.startswith(given("space")), 1), else_=0)).label("embedded"),
    )
    .where(_c.owner == given("owner"), _c.status == READY)
    .group_by(_c.collection)
    .order_by(_c.collection)
)


def matching(
    owner: str, collections: Sequence[str] | None, kind: str | None, names: Sequence[str], where: Mapping[str, Any]
) -> Select[Any]:
    found = select(documents).where(_c.owner == owner, _c.status != DELETED)
    found = found if collections is None else found.where(_c.collection.in_(collections))
    found = found.where(_c.kind == kind) if kind else found
    found = found.where(_c.name.in_(names)) if names else found
    return found.where(*(_equals(_c.metadata[key], value) for key, value in where.items()))


def _equals(field: Any, value: Any) -> Any:
    """SQLite gives a boolean as a number, and PostgreSQL fails on a cast from another type."""
    written = cast(field, Text)
    if isinstance(value, str):
        return written.startswith('"') & (field.as_string() == value)
    if isinstance(value, bool):
        return written.in_([str(value).lower(), str(int(value))])
    return case((~(written.startswith('"') | written.in_(["true", "false"])), field.as_float())) == value


def ids_of(found: Select[Any]) -> Select[Any]:
    return found.with_only_columns(_c.id)


def page(found: Select[Any], before: str, limit: int | None) -> Select[Any]:
    return found.where(_c.id < before).order_by(_c.id.desc()).limit(limit)
