"""narthex restore"""

import asyncio
import logging
from pathlib import Path
from tempfile import TemporaryDirectory

from app.cli.environment import prepare
from app.core.errors import Conflict
from app.core.settings import Settings
from app.db.database import open_database
from app.db.lock import lock
from app.team.audit import Audit
from app.team.backup import DATABASE, install, unpack
from app.team.restoring import mark_restored
from app.team.secret import Secret


def run(file: Path, replace: bool) -> int:
    settings, _ = prepare(logging.WARNING)
    with lock(settings.database_path):
        if settings.database_path.stat().st_size and not replace:
            raise Conflict(f"{settings.database_path} exists. Add --replace to move it aside.")
        settings.data_dir.mkdir(mode=0o700, parents=True, exist_ok=True)
        with TemporaryDirectory(dir=settings.data_dir, prefix="restore-") as name:
            unpack(file, unpacked := Path(name))
            unfinished = asyncio.run(_mark(settings, unpacked))
            aside = install(unpacked, settings)
    print(f"Restored. Unfinished runs, which will ask before they write: {unfinished}.")
    if aside:
        print(f"What was there is in {aside}.")
    return 0


async def _mark(settings: Settings, unpacked: Path) -> int:
    if not (settings.secret_key or (unpacked / "secret").exists()):
        raise Conflict("The backup was made with NARTHEX_SECRET_KEY set. Set it here too.")
    async with open_database(unpacked / DATABASE) as db:
        return await mark_restored(db, Audit(db, Secret(settings.model_copy(update={"data_dir": unpacked}))))
