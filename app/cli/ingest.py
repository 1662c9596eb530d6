"""narthex ingest: through the gateway that holds the data folder or that NARTHEX_URL names, or else by itself."""

import asyncio
import logging
import os
from collections import Counter
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator
from contextlib import AbstractAsyncContextManager, AsyncExitStack, asynccontextmanager, suppress
from functools import partial
from pathlib import Path

import httpx2
from rich.console import Console
from rich.progress import track

from app.api.guard import ADMIN
from app.catalog.library import Library
from app.cli.environment import prepare
from app.cli.token import token_for
from app.core.errors import ConfigError, NarthexError
from app.core.redaction import Redactor
from app.core.settings import Settings
from app.db.database import InUse, open_database
from app.knowledge.documents.batch import Destination, Receipt, Upload, add_all
from app.knowledge.documents.intake import too_large

Add = Callable[[Upload], Awaitable[Receipt]]
OURS = ("narthex.yaml", "mcp.json")  # which may hold secrets


def run(paths: list[Path], collection: str, metadata: str | None) -> int:
    given = Settings.load()  # before .env is read, which may not say where the token is sent
    fields = {"collection": collection} | ({"metadata": metadata} if metadata else {})
    settings, redact = prepare(logging.WARNING)
    files = [found for path in paths for found in _files_in(path, settings.data_dir.resolve())]
    try:
        Destination.of(**fields)
        counts = asyncio.run(_ingest(files, _way(given, settings, redact, fields), settings.max_request_bytes))
    except NarthexError as error:
        raise ConfigError(str(error)) from None
    print(", ".join(f"{count} {status}" for status, count in counts.items()) or "There are no files there.")
    return int(not counts or "refused" in counts)


def _files_in(path: Path, data: Path) -> Iterator[tuple[str, Path]]:
    """Each is named from the current folder or, if it is elsewhere, from the folder that holds the argument."""
    path = Path(os.path.abspath(path))  # noqa: PTH100  # a link keeps its own name
    base = Path.cwd() if path.is_relative_to(Path.cwd()) else path.parent
    if not path.is_dir():
        yield str(path.relative_to(base)), path
    for folder, inner, names in os.walk(path):
        inner[:] = sorted(name for name in inner if name[0] != "." and Path(folder, name).resolve() != data)
        for file in (Path(folder, name) for name in sorted(names) if not name.startswith((".", "~$"))):
            if file.name not in OURS and file.is_file():
                yield str(file.relative_to(base)), file


async def _ingest(files: list[tuple[str, Path]], way: AbstractAsyncContextManager[Add], most: int) -> Counter[str]:
    counts, console, named = Counter[str](), Console(stderr=True), dict[str, Path]()
    async with way as add:
        for name, path in track(files, "Reading", console=console, disable=not console.is_terminal, transient=True):
            if named.setdefault(name, path) != path:
                receipt = Receipt.refusing(str(path), f"{named[name]} would have the same name")
            else:
                receipt = await _add(add, name.encode(errors="replace").decode(), path, most)
            counts[receipt.status] += 1
            if receipt.error:
                console.out("".join(filter(str.isprintable, receipt.error)), highlight=False)
    return counts


async def _add(add: Add, name: str, path: Path, most: int) -> Receipt:
    try:
        with path.open("rb") as file:
            large = os.fstat(file.fileno()).st_size > most
            return Receipt.refusing(name, too_large(most)) if large else await add(Upload(name, file))
    except OSError as error:
        return Receipt.refusing(name, f"it can't be opened ({error.strerror})")


@asynccontextmanager
async def _way(given: Settings, settings: Settings, redact: Redactor, fields: dict[str, str]) -> AsyncIterator[Add]:
    async with AsyncExitStack() as stack:
        db = None
        with suppress(InUse):
            if "url" not in given.model_fields_set:
                db = await stack.enter_async_context(open_database(settings.database_path))
        if db:
            library = Library(settings, redact, serving=False)
            stack.push_async_callback(library.models.clients.aclose)
            documents = await stack.enter_async_context(library.open_documents(db))

            async def add(upload: Upload) -> Receipt:
                return (await add_all(documents, ADMIN, Destination.of(**fields), [upload]))[0]

            yield add
        else:
            headers = {"Authorization": f"Bearer {token_for(settings)}"}
            client = httpx2.AsyncClient(
                base_url=str(given.url), headers=headers, timeout=httpx2.Timeout(None, connect=10)
            )
            yield partial(_post, await stack.enter_async_context(client), fields)


async def _post(client: httpx2.AsyncClient, fields: dict[str, str], upload: Upload) -> Receipt:
    try:
        response = await client.post("api/documents", data=fields, files={"file": (upload.name, upload.file)})
        body = response.json()
    except (httpx2.HTTPError, ValueError) as error:
        raise ConfigError(f"No gateway answers at {client.base_url}: {error!r}. Check NARTHEX_URL.") from None
    if response.is_success:
        return Receipt(**body["items"][0])
    if response.status_code not in (413, 422):
        raise ConfigError(f"{client.base_url} answered {response.status_code}: {body.get('detail')}")
    detail = body["detail"] if response.status_code == 422 else f"{upload.name}: {body['detail']}"
    return Receipt(name=upload.name, status="refused", error=detail)
