"""Brings a database's tables up to date. It blocks."""

from contextlib import suppress
from pathlib import Path

from sqlalchemy import Engine
from sqlalchemy.exc import DBAPIError

from app.core.errors import ConfigError


def _is_current(engine: Engine) -> bool:
    latest = max(file.name[:4] for file in Path(__file__).parent.glob("migrations/versions/[0-9]*.py"))
    with suppress(DBAPIError), engine.connect() as connection:
        return bool(connection.exec_driver_sql("SELECT version_num FROM alembic_version").scalar() == latest)
    return False


def migrate(engine: Engine, name: str, locking: str) -> None:
    """In one transaction, which opens with the statement that keeps any other migration out."""
    if _is_current(engine):
        return
    # Here, since Alembic takes 8 MB and most starts have no need of it.
    from alembic import command
    from alembic.config import Config
    from alembic.util import CommandError

    config = Config()
    config.set_main_option("script_location", "app.db:migrations")
    try:
        with engine.begin() as connection:
            connection.exec_driver_sql(locking)
            config.attributes["connection"] = connection
            command.upgrade(config, "head")
    except CommandError as error:
        raise ConfigError(f"{name} was written by a newer Narthex, so upgrade this one. ({error})") from None
    except DBAPIError as error:
        raise ConfigError(f"Can't open {name}: {str(error.orig).splitlines()[0].rstrip('.')}.") from None
