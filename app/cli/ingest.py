"""narthex ingest"""

import os
from collections import Counter
from collections.abc import Iterator
from functools import partial
from pathlib import Path

from rich.console import Console
from rich.progress import track

from app.cli.gateway import Gateway, with_a_gateway
from app.cli.text import printable
from app.core.errors import Invalid, TooLarge

OURS = ("narthex.yaml", "mcp.json")  # which may hold secrets


def run(paths: list[Path], collection: str, metadata: str | None) -> int:
    counts = with_a_gateway(partial(_ingest, paths, {"collection": collection, "metadata": metadata or ""}))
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


async def _ingest(paths: list[Path], fields: dict[str, str], gateway: Gateway) -> Counter[str]:
    files = [found for path in paths for found in _files_in(path, gateway.settings.data_dir.resolve())]
    counts, console, named = Counter[str](), Console(stderr=True), dict[str, Path]()
    for name, path in track(files, "Reading", console=console, disable=not console.is_terminal, transient=True):
        try:
            if named.setdefault(name, path) != path:
                raise FileExistsError(0, f"{named[name]} would have the same name")
            counts[await _add(gateway, fields, name.encode(errors="replace").decode(), path)] += 1
        except (OSError, TooLarge, Invalid) as error:
            if isinstance(error, Invalid) and " was refused, as " not in str(error):  # it is about the options
                raise
            counts["refused"] += 1
            said = (
                str(error) if isinstance(error, Invalid) else f"{name} was refused: {getattr(error, 'strerror', error)}"
            )
            console.out(printable(said), highlight=False)
    return counts


async def _add(gateway: Gateway, fields: dict[str, str], name: str, path: Path) -> str:
    with path.open("rb") as file:
        if os.fstat(file.fileno()).st_size > (most := gateway.settings.max_request_bytes):
            raise TooLarge(f"it is over {most} bytes, which is NARTHEX_MAX_REQUEST_BYTES")
        answer = await gateway.request("POST", "api/documents", data=fields, files={"file": (name, file)})
    return str(answer["items"][0]["status"])
