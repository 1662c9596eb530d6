"""Chroma: a server, or else in the data folder."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import chromadb
from chromadb.config import Settings

from app.knowledge.lexical import Floats
from app.knowledge.spec import DocumentsSpec
from app.knowledge.stores.store import Entry, Ranking, Scope


class Vectors:
    def __init__(self, spec: DocumentsSpec, folder: Path) -> None:
        # It would read the settings of others from a .env in the current folder.
        settings = Settings(anonymized_telemetry=False, _env_file=None)
        headers = {"x-chroma-token": spec.api_key} if spec.api_key else None
        self._client: Any = (
            chromadb.HttpClient(spec.url, headers=headers, settings=settings)
            if spec.url
            else chromadb.PersistentClient(folder, settings)
        )

    def _of(self, space: str) -> Any:
        return self._client.get_collection(space, embedding_function=None)

    def spaces(self) -> Sequence[str]:
        return [collection.name for collection in self._client.list_collections()]

    def create(self, space: str, size: int) -> None:
        self._client.create_collection(space, configuration={"hnsw": {"space": "cosine"}}, embedding_function=None)

    def add(self, space: str, entries: Sequence[Entry], vectors: Floats) -> None:
        self._of(space).upsert([entry.id for entry in entries], vectors, [entry._asdict() for entry in entries])

    def nearest(self, space: str, vector: Floats, scope: Scope, limit: int) -> Ranking:
        where = {scope.field: {"$in": list(scope.keys)}}
        found = self._of(space).query([vector], n_results=limit, where=where, include=["distances"])
        return [(id, 1 - distance) for id, distance in zip(found["ids"][0], found["distances"][0], strict=True)]

    def delete(self, space: str, documents: Sequence[str]) -> None:
        self._of(space).delete(where={"document": {"$in": list(documents)}})

    def tidy(self, space: str, *, purge: bool) -> None:
        """It has no way to be asked."""

    def drop(self, space: str) -> None:
        self._client.delete_collection(space)

    def close(self) -> None:
        self._client.close()
