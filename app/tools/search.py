"""Ranks tools by the words they share with a query."""

import math
import re
from collections import Counter
from collections.abc import Sequence

from app.tools.tool import Tool

WORD = re.compile(r"[A-Z]+(?![a-z])|[^\W_][^\W_A-Z]*")


def words_of(text: str) -> list[str]:
    return [word.lower() for word in WORD.findall(text)]


def rank(tools: Sequence[Tool], query: str) -> list[Tool]:
    """The tools that match at all, best first, by BM25. A name counts double."""
    texts = [Counter(words_of(f"{tool.name} {tool.name} {tool.definition.description or ''}")) for tool in tools]
    mean_length = sum(text.total() for text in texts) / max(len(texts), 1)
    scores: Counter[int] = Counter()
    for word in set(words_of(query)):
        holders = [index for index, text in enumerate(texts) if word in text]
        rarity = math.log(1 + (len(texts) - len(holders) + 0.5) / (len(holders) + 0.5))
        for index in holders:
            count = texts[index][word]
            scores[index] += rarity * count / (count + 0.3 + 0.9 * texts[index].total() / mean_length)  # type: ignore[assignment]
    return [tools[index] for index, _ in scores.most_common()]
