"""Alembic's entry point. The gateway hands it a connection; the `alembic` command uses the settings."""

from alembic import context
from sqlalchemy import URL, Connection, create_engine

from app.core.settings import Settings
from app.db.tables import metadata


def migrate(connection: Connection) -> None:
    context.configure(connection=connection, target_metadata=metadata, render_as_batch=True)
    with context.begin_transaction():
        context.run_migrations()


if given := context.config.attributes.get("connection"):
    migrate(given)
else:
    path = Settings.load().database_path
    path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    with create_engine(URL.create("sqlite", database=str(path))).begin() as opened:
        migrate(opened)
