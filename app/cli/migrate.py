"""narthex migrate"""

import asyncio
import logging
from importlib import import_module
from pathlib import Path

from app.cli.environment import prepare
from app.core.errors import ConfigError
from app.core.settings import Settings
from app.db.database import backend_for, open_database
from app.team.audit import Audit
from app.team.backup import COPYING, DATABASE, DOCUMENTS
from app.team.restoring import mark_copied
from app.team.secret import Secret


def run(source: Path | None) -> int:
    settings, _ = prepare(logging.WARNING)
    if not isinstance(settings.database, str):
        raise ConfigError("Set NARTHEX_DATABASE_URL to the PostgreSQL database that is to take the data.")
    file = source or settings.data_dir / DATABASE
    if not (file.is_file() and file.stat().st_size):
        raise ConfigError(f"There is no {file}. Set NARTHEX_DATA_DIR, or name the SQLite file with --from.")
    counts = asyncio.run(_copy(settings, file, settings.database))
    told = ", ".join(f"{table}: {counts[table]}" for table in ("chats", "documents", "memories"))
    print(f"Copied {sum(counts.values())} rows ({told}). {file} has kept its own.")
    if not settings.secret_key:
        print(f"Keep {settings.secret_path}, or give what is in it as NARTHEX_SECRET_KEY, which a cluster needs.")
    return 0


async def _copy(settings: Settings, file: Path, url: str) -> dict[str, int]:
    if not (settings.secret_key or settings.secret_path.exists()):
        raise ConfigError(f"There is no {settings.secret_path}. Set NARTHEX_DATA_DIR or NARTHEX_SECRET_KEY.")
    folders = beside if (beside := file.with_name(DOCUMENTS)).is_dir() else settings.data_dir / DOCUMENTS
    for place in (file, url):
        if backend_for(place).is_held(place):
            raise ConfigError(f"A gateway is using {file if place is file else 'that database'}. Stop it first.")
    async with open_database(file) as db, open_database(url) as target:
        await Audit(db, Secret(settings)).check_key()
        counts = await asyncio.to_thread(import_module(COPYING).to_postgres, file, folders, url)
        await mark_copied(target)
        return dict(counts)
