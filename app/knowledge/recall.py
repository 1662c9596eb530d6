"""Short texts in memory, ranked by their words and, as they get vectors, by their meaning."""

import math
from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from app.knowledge.lexical import Floats
from app.knowledge.words import prose_terms

CANDIDATES = 1000
TELLING_TERMS = 3  # so many rare words in common count as a full match
MEANING_WEIGHT = 0.6


class Recall:
    """Texts are known by their positions, which are never reused."""

    def __init__(self) -> None:
        self._size, self._postings = 0, defaultdict[str, list[int]](list)
        self._vectors = np.zeros((0, 0), np.float16)
        self._signs = np.zeros((0, 0), np.uint64)

    def add(self, texts: Iterable[str]) -> None:
        for text in texts:
            self._size += 1
            for term in set(prose_terms(text)):
                self._postings[term].append(self._size - 1)

    def place(self, positions: Sequence[int], vectors: Floats) -> None:
        signs = _signs(vectors)
        if (held := len(self._vectors)) < self._size:
            grown = (
                np.zeros((2 * self._size, vectors.shape[1]), np.float16),
                np.zeros((signs.shape[1], 2 * self._size), np.uint64),
            )
            if held:
                grown[0][:held], grown[1][:, :held] = self._vectors, self._signs
            self._vectors, self._signs = grown
        self._vectors[positions], self._signs[:, positions] = vectors, signs.T

    def rank(self, query: str, meaning: Floats | None, least: float) -> list[tuple[int, float]]:
        """Those that are at least so close, from 0 to 1, by either measure. Best first."""
        size, vectors, signs = self._size, self._vectors, self._signs
        words = self._by_words(query, size)
        chosen = _highest(words)
        closeness = np.zeros(len(chosen), np.float32)
        if meaning is not None and (known := min(size, len(vectors), signs.shape[1])):
            # The signs of a vector's numbers are enough to choose which are worth a closer look.
            differing = np.bitwise_count(signs[:, :known] ^ _signs(meaning[None]).T).sum(axis=0, dtype=np.int16)
            chosen = np.union1d(chosen, _highest(-differing))
            closeness = np.einsum("ij,j->i", vectors[np.minimum(chosen, known - 1)], meaning) * (chosen < known)
        scores = MEANING_WEIGHT * closeness + (1 - MEANING_WEIGHT) * words[chosen]
        passing = np.flatnonzero(np.maximum(closeness, words[chosen]) >= least)
        return [(int(chosen[n]), float(scores[n])) for n in passing[np.argsort(-scores[passing], kind="stable")]]

    def _by_words(self, query: str, size: int) -> Floats:
        scores, total, rarest = np.zeros(size, np.float32), 0.0, math.log(2 + size)
        for term in set(prose_terms(query)):
            holders = np.array(self._postings.get(term, [])[:], np.int32)
            total += (rarity := math.log(2 + size / max(len(holders), 1)))
            scores[holders[holders < size]] += rarity
        shares: Floats = np.minimum(scores / max(min(total, TELLING_TERMS * rarest), 1e-6), 1)
        return shares


def _signs(vectors: Floats) -> NDArray[np.uint64]:
    return np.packbits(np.pad(vectors > 0, [(0, 0), (0, -vectors.shape[1] % 64)]), axis=1).view(np.uint64)


def _highest(scores: NDArray[Any]) -> NDArray[np.intp]:
    return np.argpartition(-scores, CANDIDATES)[:CANDIDATES] if len(scores) > CANDIDATES else np.arange(len(scores))
