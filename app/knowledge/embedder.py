"""Turns texts into unit vectors with the configured model, and embeds no tool's description twice."""

import asyncio
from collections.abc import Sequence
from functools import partial
from importlib import import_module

import anyio
import numpy as np
from pydantic_ai.embeddings import EmbeddingModel, infer_embedding_model

from app.core.encoding import digest, well_formed
from app.core.loading import importing
from app.core.settings import Settings
from app.db.cache import Cache
from app.knowledge.lexical import Floats

BATCH = 96  # the most that every provider takes
LONGEST = 2000  # in characters


class Embedder:
    def __init__(self, model: EmbeddingModel, cache: Cache) -> None:
        self._model, self._cache = model, cache
        self.identity = digest(model.system, model.model_name, model.base_url)

    @classmethod
    async def load(cls, settings: Settings, cache: Cache) -> "Embedder":
        if name := settings.embedding_model:
            return cls(await importing(lambda: infer_embedding_model(name)), cache)
        local = await importing(lambda: import_module("app.knowledge.minilm"))
        # anyio's threads, unlike asyncio's, let the process stop in the middle of a download.
        build = partial(local.MiniLM, offline=settings.offline)
        return cls(await anyio.to_thread.run_sync(build, abandon_on_cancel=True), cache)

    async def query(self, text: str) -> Floats:
        return unit(np.array((await self._model.embed(_fitted(text), input_type="query")).embeddings[0], np.float32))

    async def batch(self, texts: Sequence[str]) -> Floats:
        """It leaves no trace in the cache."""
        result = await self._model.embed([_fitted(text) for text in texts], input_type="document")
        return unit(np.array(result.embeddings, np.float32))

    async def documents(self, texts: Sequence[str]) -> Floats:
        keys = await asyncio.to_thread(lambda: {text: digest(self.identity, text) for text in texts})
        known = await self._cache.get(list(keys.values()))
        missing = [text for text, key in keys.items() if key not in known]
        for start in range(0, len(missing), BATCH):
            batch = missing[start : start + BATCH]
            vectors = await self.batch(batch)
            made = {keys[text]: vector.tobytes() for text, vector in zip(batch, vectors, strict=True)}
            await self._cache.put(made)
            known |= made
        joined = await asyncio.to_thread(b"".join, (known[keys[text]] for text in texts))
        return np.frombuffer(joined, np.float32).reshape(len(texts), -1)


def unit(vectors: Floats) -> Floats:
    scaled: Floats = vectors / (np.linalg.norm(vectors, axis=-1, keepdims=True) + np.float32(1e-12))
    return scaled


def _fitted(text: str) -> str:
    return well_formed(text[:LONGEST]).strip() or "-"  # providers refuse an empty text
