"""The jobs of the graph's worker. The store is open only here, so a damaged one can crash nothing else."""

import os
from collections.abc import Callable
from functools import cached_property
from importlib import import_module
from pathlib import Path
from typing import Any

from app.knowledge.graph.cypher import open_graph
from app.knowledge.graph.ledger import Ledger
from app.knowledge.working import WorkFailed, serve


class Work:
    def __init__(self, store: str, url: str | None, folder: str) -> None:
        self._folder = Path(folder)
        self._folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        self.ledger = Ledger(open_graph(store, url, self._folder))

    @cached_property
    def code(self) -> Any:
        try:
            return import_module("app.knowledge.code.indexer").Indexer(self.ledger, self._folder)
        except ImportError as error:
            raise WorkFailed(f"{error.name} is not installed. Install narthex[code]") from None


def main() -> None:
    opened: list[Work] = []

    def do(place: list[Any], part: str, method: str, *arguments: Any) -> Any:
        try:
            opened[:] = opened or [Work(*place)]
            job: Callable[..., Any] = getattr(getattr(opened[0], part), method)
            return job(*arguments)
        except WorkFailed:
            raise
        except Exception as error:
            opened.clear()  # what it remembers of the store may no longer be so
            if place[0] == "ladybug" and isinstance(error, RuntimeError | UnicodeError):
                os._exit(1)  # which has the gateway make the file again
            raise

    serve({"do": do})
