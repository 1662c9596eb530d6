"""Sorts one server's tools into named groups of a size that a model handles well.

It uses no embeddings, so that the groups are the same at every start.
"""

import math
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from heapq import heappop, heappush
from itertools import count

from app.knowledge.words import FILLER, terms_of, words_of
from app.tools.tool import Tool

FEWEST, MOST = 10, 20
COMMON = 50  # a word that more groups than this have says nothing about which belong together
VERBS = frozenset(
    """add analyze apply approve archive assign build bulk calculate cancel change check clear close compare convert
    copy count create delete describe disable download edit enable execute export extract fetch find generate get
    import insert list load lookup make merge modify move open patch post put query rate read remove rename replace
    reset retrieve run save search send set share show start stop submit sync update upload validate view
    write""".split()  # noqa: SIM905
)


@dataclass(eq=False)
class Group:
    members: list[tuple[str, Tool]]
    """Each tool with its subject."""

    @property
    def tools(self) -> list[Tool]:
        return [tool for _, tool in self.members]

    @cached_property
    def terms(self) -> set[str]:
        return {term for tool in self.tools for term in terms_of(f"{tool.own_name} {tool.definition.description}")}

    @property
    def subjects(self) -> list[str]:
        return [subject for subject, _ in Counter(subject for subject, _ in self.members).most_common()]

    def split(self) -> list["Group"]:
        size, parts = len(self.members), math.ceil(len(self.members) / MOST)
        return [Group(self.members[n * size // parts : (n + 1) * size // parts]) for n in range(parts)]


def group(tools: Sequence[Tool]) -> list[Group]:
    """By tag, or else by what the name is about. Small groups then join those that share their words."""
    nouns = {tool: _nouns(tool.own_name) for tool in tools}
    uses = Counter(noun for tool in tools for noun in set(nouns[tool]))
    topics = {}
    for tool in sorted(tools, key=lambda tool: (nouns[tool], tool.own_name)):
        tag = words_of(tool.tags[0]) if tool.tags else []
        telling = [noun for noun in nouns[tool] if uses[noun] <= max(len(tools) * 0.8, 1) and noun not in tag]
        topics[tool] = [*filter(None, ["_".join(tag)]), *telling] or ["tools"]
    groups = _Merger(list(_divide(topics, 1))).merge()
    return sorted(groups, key=lambda group: (group.subjects, group.tools[0].own_name))


def _divide(topics: dict[Tool, list[str]], depth: int) -> Iterator[Group]:
    """A subject with too many tools is divided by the next word of their names."""
    alike: defaultdict[str, dict[Tool, list[str]]] = defaultdict(dict)
    for tool, words in topics.items():
        alike[" ".join(terms_of(" ".join(words[:depth])))][tool] = words
    for some in alike.values():
        if len(some) > MOST and depth == 1:
            yield from _divide(some, 2)
        else:
            yield from Group([("_".join(words[:depth]), tool) for tool, words in some.items()]).split()


def _nouns(name: str) -> list[str]:
    words = words_of(name)
    return [w for w in words if not (w in VERBS or w in FILLER or w.isdigit())] or words


class _Merger:
    def __init__(self, groups: list[Group]) -> None:
        self._groups: dict[Group, None] = {}
        self._holders: defaultdict[str, dict[Group, None]] = defaultdict(dict)
        self._smallest: list[tuple[int, int, Group]] = []
        self._order = count()
        for group in groups:
            self._add(group)

    def merge(self) -> list[Group]:
        while self._smallest and len(self._groups) > 1:
            if (small := heappop(self._smallest)[-1]) in self._groups:
                self._remove(small)
                self._remove(partner := self._nearest(small))
                for part in Group(partner.members + small.members).split():
                    self._add(part)
        return list(self._groups)

    def _nearest(self, small: Group) -> Group:
        shared: defaultdict[Group, float] = defaultdict(float)
        for holders in (self._holders[term] for term in sorted(small.terms)):
            for other in holders if len(holders) <= COMMON else ():
                shared[other] += 1 / len(holders)
        room = MOST - len(small.members)
        return max(
            shared or self._groups,
            key=lambda other: (len(other.members) <= room, shared.get(other, 0) / math.sqrt(len(other.terms) + 1)),
        )

    def _add(self, group: Group) -> None:
        self._groups[group] = None
        for term in group.terms:
            self._holders[term][group] = None
        if len(group.members) < FEWEST:
            heappush(self._smallest, (len(group.members), next(self._order), group))

    def _remove(self, group: Group) -> None:
        del self._groups[group]
        for term in group.terms:
            del self._holders[term][group]
