"""BM25 over texts that are held in memory."""

import math
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float32]
SATURATION, LENGTH_WEIGHT = 1.2, 0.75


class Lexical:
    def __init__(self, texts: Sequence[Counter[str]]) -> None:
        self._size = len(texts)
        mean_length = sum(text.total() for text in texts) / max(len(texts), 1) or 1
        postings: defaultdict[str, dict[int, float]] = defaultdict(dict)
        for position, text in enumerate(texts):
            damping = SATURATION * (1 - LENGTH_WEIGHT + LENGTH_WEIGHT * text.total() / mean_length)
            for term, count in text.items():
                postings[term][position] = count / (count + damping)
        self._postings = {
            term: (np.fromiter(held, np.int32), np.fromiter(held.values(), np.float32) * self._rarity(len(held)))
            for term, held in postings.items()
        }

    def _rarity(self, holders: int) -> float:
        return math.log(1 + (self._size - holders + 0.5) / (holders + 0.5))

    def scores(self, terms: Iterable[str]) -> Floats:
        scores = np.zeros(self._size, np.float32)
        for term in sorted(self._postings.keys() & terms):
            positions, weights = self._postings[term]
            scores[positions] += weights
        return scores
