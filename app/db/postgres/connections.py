"""How every connection to PostgreSQL is made, and the locks that are taken on them."""

from typing import Any

import psycopg
from psycopg.adapt import Dumper
from sqlalchemy import make_url

from app.core.encoding import digest, dumps, well_formed

# So that a server which has gone without a word is noticed in seconds, and not in hours.
WATCHFUL = {"connect_timeout": 5, "keepalives_idle": 5, "keepalives_interval": 2, "tcp_user_timeout": 10_000}
ENGINE: dict[str, Any] = {"json_serializer": dumps, "hide_parameters": True, "paramstyle": "format"}


def parameters(url: str) -> dict[str, Any]:
    """For libpq, whose own options the URL may have."""
    given = psycopg.conninfo.conninfo_to_dict(f"postgresql://{url.partition('://')[2]}")
    return WATCHFUL | {"application_name": "narthex", "client_encoding": "utf8"} | given


def name_of(url: str) -> str:
    return make_url(url).set(query={}).render_as_string(hide_password=True)


def lock_key(name: str) -> int:
    return int(digest("narthex", name)[:15], 16)


class _TextDumper(Dumper):
    def dump(self, text: str) -> bytes:
        """PostgreSQL has no text with a NUL in it."""
        return well_formed(text).replace("\0", "\N{REPLACEMENT CHARACTER}").encode()


def adapt(connection: Any, _record: object) -> None:
    getattr(connection, "driver_connection", connection).adapters.register_dumper(str, _TextDumper)
