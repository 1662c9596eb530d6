"""Ranks one version of the tools for a query, by words and, once it has their vectors, by meaning."""

import asyncio
from collections import Counter
from collections.abc import Container, Mapping
from itertools import islice
from weakref import WeakKeyDictionary

import numpy as np

from app.knowledge.embedder import Embedder, unit
from app.knowledge.lexical import Floats, Lexical
from app.knowledge.words import terms_of, words_of
from app.tools.tool import Tool

NAME_SHARE = 0.5  # of a tool's vector, beside its description
MEANING_WEIGHT = 4  # beside the words

_terms: WeakKeyDictionary[Tool, Counter[str]] = WeakKeyDictionary()


class Index:
    def __init__(self, tools: Mapping[str, Tool]) -> None:
        self.tools, self._listed = tools, list(tools.values())
        self._lexical = Lexical([_terms_in(tool) for tool in self._listed])
        self.vectors: Floats | None = None

    async def embed(self, embedder: Embedder) -> None:
        # The server's name is left to the words. In a vector it would make all of its tools look alike.
        names = await asyncio.to_thread(lambda: [" ".join(words_of(t.own_name or t.name)) for t in self._listed])
        descriptions = [tool.definition.description or name for tool, name in zip(self._listed, names, strict=True)]
        of_names, of_descriptions = await embedder.documents(names), await embedder.documents(descriptions)
        self.vectors = await asyncio.to_thread(lambda: unit(of_descriptions + np.float32(NAME_SHARE) * of_names))

    def rank(self, query: str, meaning: Floats | None, among: Container[str], limit: int) -> list[Tool]:
        """Best first. With no `meaning`, a tool must share a word with the query."""
        scores = self._lexical.scores(terms_of(query))
        if meaning is None or self.vectors is None:
            matching = int(np.count_nonzero(scores))
        else:
            # Not `@`, whose threads go on spinning after so small a job.
            closeness = np.einsum("ij,j->i", self.vectors, meaning)
            scores, matching = _standard(scores) + MEANING_WEIGHT * _standard(closeness), len(scores)
        ranked = (self._listed[position] for position in np.argsort(-scores, kind="stable")[:matching])
        return list(islice((tool for tool in ranked if tool.name in among), limit))


def _terms_in(tool: Tool) -> Counter[str]:
    if tool not in _terms:
        parameters = " ".join(tool.definition.parameters_json_schema["properties"])
        about = f"{tool.name} {tool.own_name} {tool.definition.description or ''} {parameters} {' '.join(tool.tags)}"
        _terms[tool] = Counter(terms_of(about))
    return _terms[tool]


def _standard(scores: Floats) -> Floats:
    standard: Floats = (scores - scores.mean()) / (scores.std() + np.float32(1e-9))
    return standard
