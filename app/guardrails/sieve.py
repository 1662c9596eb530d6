"""The patterns of one stage, and what they make of a text."""

import math
import re
import unicodedata
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

from app.core.encoding import well_formed
from app.core.scrubbing import REMOVED
from app.core.verdicts import ALLOWED, Action, Finding
from app.guardrails.presets import Finder
from app.guardrails.spec import GuardrailsSpec

ESCAPED_SPACE = re.compile(r"\\[nrt]")
INVISIBLE = re.compile("[\u00ad\u200b-\u200f\u2060-\u2069]")


@dataclass(frozen=True, eq=False)
class Pattern:
    rule: str
    find: Finder
    risk: float
    action: str | None


class Hit(NamedTuple):
    start: int
    end: int
    pattern: Pattern


class Sieve:
    def __init__(self, patterns: Sequence[Pattern], spec: GuardrailsSpec) -> None:
        self.patterns, self._spec = patterns, spec
        self.acts = any(p.action != "flag" and (p.action or spec.ask_at or spec.block_at) for p in patterns)
        """Whether it can do more than flag."""

    def hits(self, text: str) -> list[Hit]:
        # In JSON, a word that follows a line break seems to begin with an n.
        forms = dict.fromkeys([text, ESCAPED_SPACE.sub("  ", text)])
        return list({Hit(*span, p): None for p in self.patterns for form in forms for span in p.find(form)})

    def judge(self, matched: Collection[Pattern]) -> Finding:
        """Risks add up as chances do, so no number of small ones reaches 1."""
        if not (telling := [pattern for pattern in matched if pattern.action != "redact"]):
            return ALLOWED
        spec, risk = self._spec, round(1 - math.prod(1 - p.risk for p in telling if not p.action), 6)
        lines: dict[Action, float | None] = {"block": spec.block_at, "ask": spec.ask_at, "flag": spec.flag_at}
        for action, line in lines.items():
            by_risk = line is not None and risk >= line
            if rules := sorted({p.rule for p in telling if p.action == action or (by_risk and not p.action)}):
                return Finding(action, ", ".join(rules) + f" (risk {risk:.2f})" * by_risk)
        return ALLOWED

    def check(self, text: str) -> Finding:
        if not self.patterns:
            return ALLOWED
        hits = self.hits(text := well_formed(text))
        matched = {hit.pattern for hit in hits}
        if self.acts and not text.isascii() and (seen := _as_seen(text)) != text:
            matched.update(hit.pattern for hit in self.hits(seen))
        redacted = masked(text, hits)
        return replace(self.judge(matched), text=None if redacted == text else redacted)

    def redacted(self, value: Any, *, files: bool = True) -> Any:
        """Every text in some JSON, but for the data of any `files` that it may hold."""
        if isinstance(value, str):
            return self.check(value).of(value)
        if isinstance(value, dict) and not (files and _is_a_file(value)):
            return {key: self.redacted(item, files=files) for key, item in value.items()}
        return [self.redacted(item, files=files) for item in value] if isinstance(value, list) else value


def masked(text: str, hits: Iterable[Hit], start: int = 0, end: int | None = None) -> str:
    """That part of the text, with each stretch that is to be redacted made into one mark."""
    pieces, at, end = list[str](), start, len(text) if end is None else end
    for first, last in sorted(hit[:2] for hit in hits if hit.pattern.action == "redact"):
        if first < end and last > at:
            pieces += [text[at:first], REMOVED] if first > at or not pieces else []
            at = last
    return "".join([*pieces, text[at:end]])


def texts_in(value: Any, *, files: bool = True) -> Iterator[str]:
    if isinstance(value, dict):
        value = [] if files and _is_a_file(value) else [*value, *value.values()]
    if isinstance(value, list):
        for item in value:
            yield from texts_in(item, files=files)
    else:
        yield str(value)


def _is_a_file(value: dict[str, Any]) -> bool:
    """As pydantic-ai or MCP has one in JSON, whose base64 could look like anything."""
    return (
        value.get("kind") == "binary"
        or (value.get("type") in ("image", "audio") and "mimeType" in value)
        or ("blob" in value and "uri" in value)
    )


def _as_seen(text: str) -> str:
    return unicodedata.normalize("NFKC", INVISIBLE.sub("", text))
