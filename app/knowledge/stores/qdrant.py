"""Qdrant: a server, or else the client's own local mode."""

import threading
from collections.abc import Sequence
from contextlib import AbstractContextManager, nullcontext
from pathlib import Path
from typing import Any
from uuid import UUID

from qdrant_client import QdrantClient, models

from app.core.encoding import digest
from app.knowledge.lexical import Floats
from app.knowledge.spec import DocumentsSpec
from app.knowledge.stores.store import FIELDS, Entry, Ranking, Scope


class Vectors:
    def __init__(self, spec: DocumentsSpec, folder: Path) -> None:
        self._local = not spec.url
        place: Any = {"path": str(folder)} if self._local else {"url": spec.url, "api_key": spec.api_key}
        self._client = QdrantClient(**place, force_disable_check_same_thread=True)
        self._alone: AbstractContextManager[Any] = threading.Lock() if self._local else nullcontext()

    def spaces(self) -> Sequence[str]:
        return [collection.name for collection in self._client.get_collections().collections]

    def create(self, space: str, size: int) -> None:
        self._client.create_collection(space, models.VectorParams(size=size, distance=models.Distance.COSINE))
        for field in () if self._local else FIELDS:
            self._client.create_payload_index(space, field, models.PayloadSchemaType.KEYWORD)

    def add(self, space: str, entries: Sequence[Entry], vectors: Floats) -> None:
        ids: Any = [str(UUID(digest(entry.id))) for entry in entries]
        points = models.Batch(ids=ids, vectors=vectors.tolist(), payloads=[entry._asdict() for entry in entries])
        with self._alone:
            self._client.upsert(space, points)

    def nearest(self, space: str, vector: Floats, scope: Scope, limit: int) -> Ranking:
        with self._alone:
            found = self._client.query_points(space, vector.tolist(), query_filter=_filter(scope), limit=limit)
        return [((point.payload or {})["id"], point.score) for point in found.points]

    def delete(self, space: str, documents: Sequence[str]) -> None:
        with self._alone:
            self._client.delete(space, _filter(Scope("document", documents)))

    def tidy(self, space: str, *, purge: bool) -> None:
        """It does that by itself."""

    def drop(self, space: str) -> None:
        self._client.delete_collection(space)

    def close(self) -> None:
        self._client.close()


def _filter(scope: Scope) -> models.Filter:
    return models.Filter(must=[models.FieldCondition(key=scope.field, match=models.MatchAny(any=list(scope.keys)))])
