"""The passages' text, with a BM25 index of their terms. Beside SQLite, it is in LanceDB wherever the vectors are."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import pyarrow as pa
from lancedb.index import FTS

from app.knowledge.reading.pieces import Passage
from app.knowledge.stores.lance_table import LanceTable, among, connect
from app.knowledge.stores.store import FIELDS, Entry, Ranking, Scope

TEXTS = (*Entry._fields, "section", "text", "terms", "place")
SCHEMA = pa.schema([*((name, pa.string()) for name in TEXTS), ("number", pa.int32()), ("page", pa.int32())])
SHOWN = ["id", "document", "section", "number", "text", "place", "page"]
TERMS = {"terms": FTS(base_tokenizer="whitespace", stem=False, remove_stop_words=False, num_workers=1)}


class Words:
    def __init__(self, folder: Path) -> None:
        table = connect(folder).create_table("passages", schema=SCHEMA, exist_ok=True)
        self._table = LanceTable(table, ("id", "section", *FIELDS))
        if "terms" not in [index.columns[0] for index in table.list_indices()]:
            table.create_index("terms", config=TERMS["terms"])

    def add(self, entries: Sequence[Entry], passages: Sequence[Passage]) -> None:
        rows = [
            passage._asdict() | entry._asdict() | {"section": f"{entry.document}-{passage.section}"}
            for entry, passage in zip(entries, passages, strict=True)
        ]
        self._table.table.add(pa.Table.from_pylist(rows, SCHEMA))

    def best(self, terms: Sequence[str], scope: Scope, limit: int) -> Ranking:
        query = self._table.table.search(" ".join(terms), query_type="fts")
        return [(row["id"], row["_score"]) for row in self._table.rows(query, scope, ["id", "_score"], limit)]

    def passages(self, field: str, keys: Sequence[str]) -> list[Any]:
        return self._table.rows(self._table.table.search(), among(field, keys), SHOWN, None)

    def delete(self, documents: Sequence[str]) -> None:
        self._table.delete(documents)

    def tidy(self, *, purge: bool) -> None:
        self._table.tidy(TERMS, rebuild=purge)

    def close(self) -> None:
        """It holds nothing open."""
