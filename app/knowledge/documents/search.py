"""Ranks passages by their words, by their meaning, or by both."""

import asyncio
from collections import defaultdict
from collections.abc import Hashable, Iterable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING, Any, TypeVar

from app.core.errors import Unavailable
from app.core.tasks import together
from app.db import documents
from app.db.database import Database
from app.knowledge.documents.document import Document, Hit, Query, cited
from app.knowledge.documents.keeper import Keeper
from app.knowledge.documents.layout import HINT, PICTURE, TEXT
from app.knowledge.words import ends_of, prose_terms

if TYPE_CHECKING:
    from app.knowledge.documents.index import Index
    from app.knowledge.stores.store import Ranking, Scope

K = TypeVar("K", bound=Hashable)

CANDIDATES, LONGEST_QUERY, PATIENCE_SECONDS = 50, 2000, 10
WORDS_WEIGHT, NEIGHBOUR_WEIGHT = 0.6, 0.15
DAMPING = 60


def by_rank(rankings: Iterable[Iterable[K]]) -> list[tuple[K, float]]:
    """Reciprocal rank fusion, for rankings whose scores can't be compared."""
    scores = defaultdict[K, float](float)
    for ranking in rankings:
        for rank, key in enumerate(ranking, start=1):
            scores[key] += 1 / (DAMPING + rank)
    return sorted(scores.items(), key=lambda item: -item[1])


def blended(one: "Ranking", other: "Ranking", depth: int) -> "Ranking":
    """Each ranking's scores run from 1 for its best to 0 for what it did not reach."""
    scores = defaultdict[str, float](float)
    for ranking, weight in ((one, WORDS_WEIGHT), (other, 1 - WORDS_WEIGHT)):
        floor = ranking[-1][1] if len(ranking) >= depth else 0
        for id, score in ranking:
            scores[id] += weight * (score - floor) / max(ranking[0][1] - floor, 1e-6)
    return sorted(scores.items(), key=lambda item: -item[1])


def in_context(ranking: "Ranking") -> "Ranking":
    """A passage gains from the better of its neighbours, since an answer often runs across a cut."""
    scores = dict(ranking)

    def beside(id: str) -> float:
        document, _, number = id.partition("-")
        return max(scores.get(f"{document}-{int(number) + step}", 0) for step in (-1, 1))

    return _best_of([(id, score + NEIGHBOUR_WEIGHT * beside(id)) for id, score in ranking])


@dataclass
class Search:
    db: Database
    keeper: Keeper
    index: "Index"
    query: Query

    @property
    def _text(self) -> str:
        return ends_of(self.query.text, LONGEST_QUERY)

    async def within(self, scopes: Sequence["Scope"]) -> list[Hit]:
        """Several scopes take turns."""
        rankings = await together(map(self._ranking, scopes), 4)
        ranking = rankings[0] if len(rankings) == 1 else by_rank([id for id, _ in some] for some in rankings)
        hits, seen = list[Hit](), set[str]()
        # A page at a time, as some are of documents that are not yet, or no longer, there.
        for start in range(0, len(ranking), step := self.query.limit + 5):
            if len(hits) < self.query.limit:
                hits += await self._hits(ranking[start : start + step], seen)
        return hits[: self.query.limit]

    async def _ranking(self, scope: "Scope") -> "Ranking":
        strategy, depth = self.query.strategy, max(CANDIDATES, 2 * self.query.limit)
        if strategy == "lexical":
            return await self._by_words(scope, depth)
        if strategy == "vector":
            return await self._by_meaning(scope, depth)
        words, meaning = await together([self._by_words(scope, depth), self._by_meaning(scope, depth)], 2)
        return in_context(blended(words, meaning, depth))

    async def _by_words(self, scope: "Scope", depth: int) -> "Ranking":
        terms = list(dict.fromkeys(prose_terms(self._text)))
        return await asyncio.to_thread(self.index.words.best, terms, scope, depth) if terms else []

    async def _by_meaning(self, scope: "Scope", depth: int) -> "Ranking":
        try:
            async with asyncio.timeout(PATIENCE_SECONDS):
                embedder, space = await self.keeper.embedder()
                near = partial(self.index.nearest, scope=scope, limit=depth)
                ranking = await near(space + TEXT, vector := await embedder.query(self._text))
                if self.query.strategy == "multi_vector":
                    hints = [(id.rpartition("-")[0], score) for id, score in await near(space + HINT, vector)]
                    ranking = _best_of([*ranking, *hints])
                if self.keeper.layout.embed_images and self.query.kind in (None, "image", "video"):
                    pictures = await near(space + PICTURE, (await self.index.embed_across([self._text]))[0])
                    ranking = blended(pictures, ranking, depth) if pictures else ranking
                return ranking
        except Exception as error:
            self.keeper.rest(error)
            if self.query.strategy == "vector":
                raise Unavailable(self.keeper.redact(f"Documents can't be searched by meaning now: {error}")) from None
            return []

    async def _hits(self, ranking: "Ranking", seen: set[str]) -> list[Hit]:
        ids, widens = [id for id, _ in ranking], self.query.strategy in ("parent_child", "multi_vector")
        found, rows = await asyncio.gather(
            asyncio.to_thread(self.index.words.passages, "id", ids),
            self.db.read(documents.AMONG, ids=list({id.partition("-")[0] for id in ids})),
        )
        passages = {passage["id"]: passage for passage in found}
        ready = {row.id: Document.model_validate(row) for row in rows if row.status == "ready"}
        sections = await self._sections(found) if widens and found else {}
        hits = []
        for id, score in ranking:
            if (passage := passages.get(id)) and (document := ready.get(passage["document"])):
                if (key := passage["section" if widens else "id"]) not in seen:
                    hits.append(_hit(document, passage, sections.get(key, passage["text"]), score))
                seen.add(key)
        return hits

    async def _sections(self, passages: Sequence[Any]) -> dict[str, str]:
        found = await asyncio.to_thread(self.index.words.passages, "section", [p["section"] for p in passages])
        texts = defaultdict[str, str](str)
        for passage in sorted(found, key=lambda passage: passage["number"]):
            texts[passage["section"]] += passage["text"]
        return texts


def _best_of(scored: "Ranking") -> "Ranking":
    return sorted(dict(sorted(scored, key=lambda item: item[1])).items(), key=lambda item: -item[1])


def _hit(document: Document, passage: Any, text: str, score: float) -> Hit:
    return Hit(
        document=document.name,
        text=text.strip(),
        score=score,
        source=cited(document.name, passage["place"]),
        page=passage["page"],
        kind=document.kind,
        collection=document.collection,
        document_id=document.id,
        metadata=document.metadata,
    )
