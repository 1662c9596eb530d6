"""narthex restore"""

import asyncio
import logging
from contextlib import AsyncExitStack
from importlib import import_module
from pathlib import Path
from tempfile import TemporaryDirectory

from app.cli.environment import prepare
from app.core.errors import Conflict
from app.core.settings import Settings
from app.db.database import open_database
from app.db.lock import lock
from app.team.audit import Audit
from app.team.backup import COPYING, DATABASE, install, unpack
from app.team.restoring import mark_restored
from app.team.secret import Secret


def run(file: Path, replace: bool) -> int:
    settings, _ = prepare(logging.WARNING)
    unfinished, aside = asyncio.run(_restore(settings, file, replace))
    print(f"Restored. Unfinished runs, which will ask before they write: {unfinished}.")
    if aside:
        print(f"What was there is in {aside}.")
    return 0


async def _restore(settings: Settings, file: Path, replace: bool) -> tuple[int, Path | None]:
    async with AsyncExitStack() as stack:
        if isinstance(place := settings.database, str):
            await stack.enter_async_context(open_database(place))  # which keeps every gateway out
            taken = await asyncio.to_thread(import_module(COPYING).has_data, place) and "The database has data"
        else:
            stack.enter_context(lock(place))
            taken = place.stat().st_size and f"{place} exists"
        if taken and not replace:
            raise Conflict(f"{taken}. Add --replace to move it aside.")
        settings.data_dir.mkdir(mode=0o700, parents=True, exist_ok=True)
        unpacked = Path(stack.enter_context(TemporaryDirectory(dir=settings.data_dir, prefix="restore-")))
        unpack(file, unpacked)
        return await _mark(settings, unpacked), install(unpacked, settings)


async def _mark(settings: Settings, unpacked: Path) -> int:
    if not (settings.secret_key or (unpacked / "secret").exists()):
        raise Conflict("The backup was made with NARTHEX_SECRET_KEY set. Set it here too.")
    async with open_database(unpacked / DATABASE) as db:
        audit = Audit(db, Secret(settings.model_copy(update={"data_dir": unpacked})))
        await audit.check_key(accept=settings.accept_new_secret_key)
        return await mark_restored(db, audit)
