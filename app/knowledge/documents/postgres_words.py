"""The passages' text and a BM25 index of their terms, in the gateway's own PostgreSQL database."""

from collections import Counter
from collections.abc import Sequence
from typing import Any

from app.core.encoding import dumps
from app.db.postgres.pool import Pool
from app.knowledge.reading.pieces import Passage
from app.knowledge.stores.store import Entry, Ranking, Scope

SHOWN = ("id", "document", "section", "number", "text", "place", "page")
# By the foreign key, a replica that is still indexing can't bring back what another has purged.
TABLE = """CREATE TABLE IF NOT EXISTS passages (
    id text COLLATE "C" PRIMARY KEY, owner text COLLATE "C", collection text COLLATE "C",
    document text COLLATE "C" REFERENCES documents ON DELETE CASCADE, section text COLLATE "C",
    number int, text text, place text, page int, length int, counts jsonb)"""
INDEXES = {
    **{field: f"({field}) INCLUDE (length)" for field in ("owner", "collection", "document")},
    "section": "(section)",
    "counts": "USING gin (counts)",
}
ADD = "INSERT INTO passages SELECT * FROM json_populate_recordset(NULL::passages, %s::json) ON CONFLICT DO NOTHING"
BEST = """WITH
    whole AS (SELECT count(*)::float AS total, avg(length)::float AS usual FROM passages WHERE {0} = ANY(%s)),
    found AS (
        SELECT id, length, term, (counts ->> term)::float AS times, count(*) OVER (PARTITION BY term)::float AS holders
        FROM passages JOIN unnest(%s::text[]) AS term ON counts ? term WHERE {0} = ANY(%s))
SELECT id, sum(
    ln(1 + (total - holders + 0.5) / (holders + 0.5)) * times * 2.2 / (times + 1.2 * (0.25 + 0.75 * length / usual))
) AS score FROM found, whole GROUP BY id ORDER BY score DESC, id LIMIT %s"""


class PostgresWords:
    def __init__(self, url: str) -> None:
        self._pool = Pool(url)
        if self._pool.run("SELECT to_regclass('passages')") == [(None,)]:
            indexes = (
                f"CREATE INDEX IF NOT EXISTS ix_passages_{name} ON passages {how}" for name, how in INDEXES.items()
            )
            self._pool.define(TABLE, *indexes)

    def add(self, entries: Sequence[Entry], passages: Sequence[Passage]) -> None:
        rows = [
            entry._asdict()
            | {"section": f"{entry.document}-{passage.section}", "number": passage.number, "page": passage.page}
            | {name: getattr(passage, name).replace("\0", "\N{REPLACEMENT CHARACTER}") for name in ("text", "place")}
            | {"length": len(terms := passage.terms.split()), "counts": dict(Counter(terms))}
            for entry, passage in zip(entries, passages, strict=True)
        ]
        self._pool.run(ADD, dumps(rows))

    def best(self, terms: Sequence[str], scope: Scope, limit: int) -> Ranking:
        return self._pool.run(BEST.format(scope.field), list(scope.keys), list(terms), list(scope.keys), limit)

    def passages(self, field: str, keys: Sequence[str]) -> list[Any]:
        rows = self._pool.run(f"SELECT {', '.join(SHOWN)} FROM passages WHERE {field} = ANY(%s)", list(keys))
        return [dict(zip(SHOWN, row, strict=True)) for row in rows]

    def delete(self, documents: Sequence[str]) -> None:
        """They go with their document's row. Until then they never change, so adding them again does no harm."""

    def tidy(self, *, purge: bool) -> None:
        """The server does that by itself."""

    def close(self) -> None:
        self._pool.close()
