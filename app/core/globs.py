"""The patterns with which the operator names many tools, agents or owners at once."""

import re
from collections.abc import Iterable, Sequence
from fnmatch import translate
from functools import lru_cache


def matches(names: Iterable[str], globs: Sequence[str]) -> bool:
    return bool(globs) and any(map(_pattern(*globs).match, names))


@lru_cache(1024)
def _pattern(*globs: str) -> re.Pattern[str]:
    return re.compile("|".join(map(translate, globs)))
