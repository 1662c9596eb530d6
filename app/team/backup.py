"""A backup is a tar file of a SQLite database, the documents and the gateway's own secrets. The functions block."""

import os
import re
import shutil
import sqlite3
import tarfile
import time
from contextlib import closing, suppress
from importlib import import_module
from pathlib import Path
from tempfile import TemporaryDirectory, TemporaryFile
from typing import IO

from app.core.errors import Invalid, Unavailable
from app.core.settings import Settings

DATABASE, DOCUMENTS = "narthex.db", "documents"
MEMBER = re.compile(r"narthex\.db|token|secret|documents(/\w[\w.-]*){2,4}")
TRIES = 5
COPYING = "app.db.postgres.copying"


def pack(settings: Settings) -> IO[bytes]:
    """As things stood at one moment. The file has no name, and goes when it is closed."""
    settings.data_dir.mkdir(mode=0o700, parents=True, exist_ok=True)
    for _ in range(TRIES):
        with (
            TemporaryDirectory(dir=settings.data_dir, prefix="backup-") as name,
            suppress(FileNotFoundError, shutil.Error),
        ):
            _gather(settings, Path(name))  # a document that is purged meanwhile means another try
            file = TemporaryFile(dir=settings.data_dir)  # noqa: SIM115
            with tarfile.open(fileobj=file, mode="w:gz", compresslevel=1) as archive:
                for part in sorted(Path(name).iterdir()):
                    archive.add(part, part.name)
            return file
    raise Unavailable("The documents kept changing while they were copied, or some of their files are missing.")


def _gather(settings: Settings, folder: Path) -> None:
    if isinstance(url := settings.database, str):
        import_module(COPYING).from_postgres(url, folder / DATABASE, folder / DOCUMENTS)
    else:
        with closing(sqlite3.connect(settings.database_path)) as live:
            live.execute("VACUUM INTO ?", [str(folder / DATABASE)])
        with closing(sqlite3.connect(folder / DATABASE)) as copy:
            for (id,) in copy.execute("SELECT id FROM documents WHERE status IN ('pending', 'ready')"):
                shutil.copytree(settings.data_dir / DOCUMENTS / id, folder / DOCUMENTS / id)
    for kept, configured in ((settings.token_path, settings.token), (settings.secret_path, settings.secret_key)):
        if not configured:
            shutil.copy(kept, folder)


def unpack(file: Path, folder: Path) -> None:
    try:
        with tarfile.open(file) as archive:
            for member in archive:
                if not member.isdir():
                    if not (member.isfile() and MEMBER.fullmatch(member.name)):
                        raise ValueError(f"it holds {member.name[:100]!r}")
                    (path := folder / member.name).parent.mkdir(mode=0o700, parents=True, exist_ok=True)
                    path.touch(mode=0o600)
                    with path.open("wb") as copy:
                        shutil.copyfileobj(archive.extractfile(member), copy)  # type: ignore[arg-type]
            while archive.fileobj.read(2**20):  # as far as its checksum
                pass
        with closing(sqlite3.connect(folder / DATABASE)) as database:
            database.execute("SELECT version_num FROM alembic_version")
    except (OSError, EOFError, ValueError, tarfile.TarError, sqlite3.Error) as error:
        cause = str(getattr(error, "strerror", None) or error).partition("\n")[0].rstrip(":")
        raise Invalid(f"{file} is not a whole backup of Narthex: {cause}.") from None


def install(unpacked: Path, settings: Settings) -> Path | None:
    """Gives the folder that now holds whatever was in the way."""
    data, aside = settings.data_dir, settings.data_dir / time.strftime("replaced-%Y%m%d-%H%M%S")
    moves = {unpacked / name: data / name for name in ("token", "secret") if (unpacked / name).exists()}
    old = [*moves.values(), data / "graph"]
    if isinstance(url := settings.database, str):
        if (copying := import_module(COPYING)).has_data(url):
            aside.mkdir(mode=0o700)
            copying.from_postgres(url, aside / DATABASE, aside / DOCUMENTS)
            os.sync()
        copying.to_postgres(unpacked / DATABASE, unpacked / DOCUMENTS, url, replace=True)
    else:
        database = settings.database_path
        old += [database.with_name(database.name + ending) for ending in ("", "-wal", "-shm")]
        old += [data / DOCUMENTS, data / "index"]
        moves |= {unpacked / DOCUMENTS: data / DOCUMENTS, unpacked / DATABASE: database}
    for path in old:
        if path.exists() and path.stat().st_size:
            aside.mkdir(mode=0o700, exist_ok=True)
            shutil.move(path, aside)
    for new, place in moves.items():
        if new.exists():
            shutil.move(new, place)
    os.sync()
    return aside if aside.exists() else None
