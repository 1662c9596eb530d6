"""Validates, transforms, loads and audits a table. A row that breaks a rule is set aside, and never just dropped."""

import hashlib
import json
import os
import re
from datetime import UTC, datetime
from pathlib import Path

import duckdb

from app.programs.tables import Row, count, open_table, quoted, sample, select

FORMATS = {
    ".csv": "csv",
    ".tsv": "csv, DELIMITER '\t'",
    ".json": "json, ARRAY",
    ".jsonl": "json",
    ".parquet": "parquet",
}
FORMULA = r"^[=+\-@\t\r]"


def validate_table(source: str, rules: list[Row]) -> Row:
    db = open_table(source)
    broken = [(rule, _breaking(db, [rule])) for rule in rules]
    failures = [{**rule, "rows": rows, "examples": sample(bad, 3)} for rule, bad in broken if (rows := count(bad))]
    return {
        "passed": not failures,
        "rows": count(db.table("source")),
        "rejected": count(_breaking(db, rules)),
        "failures": failures,
    }


def _condition(rules: list[Row]) -> str:
    return " AND ".join(f"coalesce(({rule['condition']}), false)" for rule in rules) or "true"


def _breaking(db: duckdb.DuckDBPyConnection, rules: list[Row]) -> duckdb.DuckDBPyRelation:
    return _rows_where(db, f"NOT ({_condition(rules)})")


def _rows_where(db: duckdb.DuckDBPyConnection, condition: str) -> duckdb.DuckDBPyRelation:
    """A window function, as in a rule against duplicates, can't stand in a WHERE."""
    chosen = f"SELECT id FROM (SELECT rowid, ({condition}) FROM source) AS marked(id, chosen) WHERE chosen"
    return select(db, f"SELECT * FROM source WHERE rowid IN ({chosen}) ORDER BY rowid")


def _transformed(db: duckdb.DuckDBPyConnection, rules: list[Row], sql: str) -> None:
    """Makes the tables `rejected` and `result`."""
    _breaking(db, rules).create("rejected")
    _rows_where(db, _condition(rules)).create("good")
    db.execute("DROP TABLE source; ALTER TABLE good RENAME TO source")
    select(db, sql).create("result")


def transform_table(source: str, rules: list[Row], sql: str) -> Row:
    _transformed(db := open_table(source), rules, sql)
    return {"rows": count(db.table("result")), "first_rows": sample(db.table("result"))}


def load_table(path: str, source: str, rules: list[Row], sql: str) -> Row:
    if (target := Path(path).resolve()).suffix.casefold() not in FORMATS or target == Path(source).resolve():
        raise ValueError(f"{path} must end in one of {', '.join(FORMATS)}, and must not be the source.")
    rejected = target.with_name(f"{target.name}.rejected{target.suffix}")
    _transformed(db := open_table(source, [_draft_of(target), _draft_of(rejected)]), rules, sql)
    target.parent.mkdir(parents=True, exist_ok=True)
    record: Row = {"at": datetime.now(UTC).isoformat(), "source": source, "source_sha256": _hash(Path(source))}
    record |= {"rules": rules, "sql": sql, **{name: count(db.table(name)) for name in ("rejected", "result")}}
    if record["rejected"]:
        _write(db, "rejected", rejected)
    else:
        rejected.unlink(missing_ok=True)
    _write(db, "result", target)
    with _log_of(target).open("a") as log:
        print(json.dumps(record | {"sha256": _hash(target)}), file=log)
    return {"path": path, "rows": record["result"], "rejected": record["rejected"]}


def _draft_of(target: Path) -> Path:
    return target.with_name(f".{os.getpid()}.{target.name}")


def _write(db: duckdb.DuckDBPyConnection, name: str, target: Path) -> None:
    """Whole or not at all. In CSV, text that a spreadsheet would run gets an apostrophe before it."""
    table, form, draft = db.table(name), FORMATS[target.suffix.casefold()], _draft_of(target)
    cells = []
    for title, kind in zip(table.columns, table.types, strict=True):
        cell, csv = quoted(title), form.startswith("csv")
        formula = f"regexp_matches({cell}, '{FORMULA}') AND NOT regexp_matches({cell}, '^[+-][0-9 .,]*$')"
        value = f"if({formula}, '''' || {cell}, {cell})" if csv and str(kind) == "VARCHAR" else cell
        cells.append(f"{value} AS {quoted(chr(39) * (csv and bool(re.match(FORMULA, title))) + title)}")
    try:
        db.execute(
            f"COPY (SELECT {', '.join(cells)} FROM {name}) TO $file (FORMAT {form}, USE_TMP_FILE false)",
            {"file": str(draft)},
        )
        draft.replace(target)
    finally:
        draft.unlink(missing_ok=True)


def audit_table(path: str) -> Row:
    record = json.loads(_log_of(Path(path)).read_text().splitlines()[-1])
    rows = count(open_table(path, as_written=True).table("source")) if record["result"] else 0
    if (rows, _hash(Path(path))) != (record["result"], record["sha256"]):
        raise ValueError(f"{path} is not as it was loaded: it has {rows} rows of {record['result']}, or another hash.")
    return {"rows": rows, "sha256": record["sha256"], "log": str(_log_of(Path(path)))}


def _log_of(target: Path) -> Path:
    return target.with_name(f"{target.name}.audit.jsonl")


def _hash(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
