"""A file as the DuckDB table `source`, in a connection whose queries can reach no other file."""

import csv
import glob
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import duckdb

from app.programs.delimiters import delimiter_of

Row = dict[str, Any]

CSV = """read_csv(
    $file, delim = $delimiter, skip = $skip, header = true, comment = '', quote = '"', escape = '"',
    strict_mode = false, all_varchar = true
)"""
# With formats that no value has, so that nothing is taken for a date.
JSON = "read_json($file, sample_size = -1, dateformat = 'no %Y%m%d', timestampformat = 'no %Y%m%d%H')"
NUMBER = r"-?(0|[1-9]\d{0,17})(\.\d{1,20})?"
READERS = {".csv": CSV, ".tsv": CSV, ".txt": CSV, ".json": JSON, ".jsonl": JSON, ".parquet": "read_parquet($file)"}
SHOWN, LONGEST_VALUE = 5, 200


def open_table(source: str, writable: Sequence[Path] = (), *, as_written: bool = False) -> duckdb.DuckDBPyConnection:
    if not (path := Path(source)).is_file():
        raise ValueError(f"{source} is not a file in the workspace.")
    if not (reader := READERS.get(path.suffix.casefold())):
        raise ValueError(f"{source} must end in one of {', '.join(READERS)}.")
    settings: Row = {"autoinstall_known_extensions": False, "threads": 2, "temp_directory": "/tmp/spill"}
    db = duckdb.connect(config=settings | {"memory_limit": "1GB", "python_enable_replacements": False})
    plain = {"delimiter": "\t" if path.suffix.casefold() == ".tsv" else ",", "skip": 0}
    layout = {} if reader != CSV else plain if as_written else layout_of(path)
    db.execute(f"CREATE TABLE source AS FROM {reader}", {"file": glob.escape(str(path.resolve())), **layout})
    if layout and not as_written:
        _tidy(db)
    if writable:
        db.execute("SET allowed_paths = $paths", {"paths": [str(path) for path in writable]})
    db.execute("SET enable_external_access = false; SET lock_configuration = true")
    return db


def _tidy(db: duckdb.DuckDBPyConnection) -> None:
    """Drop a spreadsheet's empty rows, and make numbers of each column that loses nothing by it."""
    names = [quoted(name) for name in db.table("source").columns]
    db.execute(f"DELETE FROM source WHERE {' AND '.join(f'{name} IS NULL' for name in names)}")
    for name in names:
        lossless = f"count(DISTINCT {name}) = count(DISTINCT try_cast({name} AS DECIMAL(38, 20)))"
        facts = f"bool_and(regexp_full_match({name}, '{NUMBER}')), max(length(split_part({name}, '.', 2)))"
        numeric, places = db.sql(f"SELECT {facts} FROM source").fetchall()[0]
        if numeric and (not places or db.sql(f"SELECT {lossless} FROM source").fetchall()[0][0]):
            db.execute(f"ALTER TABLE source ALTER {name} TYPE {f'DECIMAL(38, {places})' if places else 'BIGINT'}")


def layout_of(path: Path) -> Row:
    """The delimiter, and the lines above the header. DuckDB's own guess would make one column of a ragged file."""
    with path.open(encoding="utf-8-sig") as file:
        delimiter, width = delimiter_of(file.readlines(2**16))
        file.seek(0)
        rows, skip = csv.reader(file, delimiter=delimiter), 0
        for row in rows:
            filled = sum(map(bool, row))
            if len(row) == width and filled and (any(row[1:]) or width == 1):
                break
            if len(row) > width or filled > max(2, width / 2):
                raise ValueError(f"{path}, line {rows.line_num}: the header has {len(row)} cells, and rows {width}.")
            skip += 1
        for row in rows:
            if row and len(row) != width:
                raise ValueError(f"{path}, line {rows.line_num}: it has {len(row)} cells, and the header {width}.")
    return {"delimiter": delimiter, "skip": skip}


def select(db: duckdb.DuckDBPyConnection, sql: str) -> duckdb.DuckDBPyRelation:
    if [statement.type for statement in db.extract_statements(sql)] != [duckdb.StatementType.SELECT]:
        raise ValueError("The query must be one SELECT.")
    return db.sql(sql)


def rows_of(relation: duckdb.DuckDBPyRelation) -> list[Row]:
    return [dict(zip(relation.columns, row, strict=True)) for row in relation.fetchall()]


def sample(relation: duckdb.DuckDBPyRelation, most: int = SHOWN) -> list[Row]:
    rows = rows_of(relation.limit(most).select(f"left(COLUMNS(*)::VARCHAR, {LONGEST_VALUE})"))
    return [dict(zip(relation.columns, row.values(), strict=True)) for row in rows]


def count(relation: duckdb.DuckDBPyRelation) -> int:
    return int(relation.count("*").fetchall()[0][0])


def column(db: duckdb.DuckDBPyConnection, name: str) -> str:
    """Its name, as it goes into SQL."""
    if name not in (known := db.table("source").columns):
        raise ValueError(f"There is no column '{name}'. There are: {', '.join(known)}.")
    return quoted(name)


def quoted(name: str) -> str:
    return '"' + name.replace('"', '""') + '"'


def describe_table(source: str) -> Row:
    db = open_table(source)
    kept = "column_name AS name, column_type AS type, null_percentage, approx_unique, avg"
    kept += ", left(min, 80) AS min, left(max, 80) AS max"
    columns = rows_of(db.sql(f"SELECT {kept} FROM (SUMMARIZE source)"))
    return {
        "rows": count(db.table("source")),
        "columns": columns,
        "first_rows": sample(db.table("source"), 20 if len(columns) < 10 else SHOWN),
        "last_rows": sample(db.sql(f"FROM source OFFSET {max(0, count(db.table('source')) - 2)}")),
    }
