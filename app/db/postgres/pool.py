"""A few connections for an index, whose work is done in threads. It blocks."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any

import psycopg
from psycopg_pool import ConnectionPool

from app.core.errors import Unavailable
from app.db.postgres.connections import adapt, lock_key, parameters


class Pool:
    def __init__(self, url: str, settings: Mapping[str, str] | None = None) -> None:
        def configure(connection: psycopg.Connection[Any]) -> None:
            adapt(connection, None)
            for setting in (settings or {}).items():
                connection.execute("SELECT set_config(%s, %s, false)", setting)

        given = parameters(url) | {"autocommit": True, "prepare_threshold": None}  # the best plan depends on the scope
        check = ConnectionPool.check_connection
        self._pool = ConnectionPool(
            kwargs=given, min_size=0, max_size=4, timeout=10, configure=configure, check=check, open=True
        )

    @contextmanager
    def connection(self) -> Iterator[psycopg.Connection[Any]]:
        try:
            with self._pool.connection() as connection:
                yield connection
        except psycopg.OperationalError as error:
            raise Unavailable(f"PostgreSQL can't be used: {str(error).splitlines()[0]}") from None

    def run(self, statement: str, *values: Any) -> list[Any]:
        with self.connection() as connection:
            cursor = connection.execute(statement.encode(), values or None)
            return list(cursor) if cursor.description else []

    def define(self, *statements: str) -> None:
        """In one transaction, and one replica at a time."""
        self.run("; ".join([f"SELECT pg_advisory_xact_lock({lock_key('indexes')})", *statements]))

    def close(self) -> None:
        self._pool.close()
