"""Holds back the end of a streamed text, until no match can be hiding in it."""

from app.core.verdicts import Finding
from app.guardrails.sieve import Pattern, Sieve, masked

STRIDE = 16  # characters, below which a search isn't worth its while
LONGEST_MATCH = 16_000


class Tail:
    def __init__(self, sieve: Sieve, hold: int) -> None:
        self._sieve, self._hold = sieve, hold
        self._sent = self._held = ""
        """Some of what was sent is searched again, for a match that is longer than the tail."""
        self._cut = False
        self._matched: set[Pattern] = set()

    @property
    def finding(self) -> Finding:
        """Of all that has been let go."""
        return self._sieve.judge(self._matched)

    def feed(self, text: str) -> str:
        self._held += text
        return self._let_go(self._hold) if len(self._held) >= self._hold + STRIDE else ""

    def flush(self) -> str:
        return self._let_go(0)

    def _let_go(self, keep: int) -> str:
        text, start = self._sent + self._held, len(self._sent)
        end = len(text) - keep
        # A match at the very start may be owed to where the text was cut.
        hits = [hit for hit in self._sieve.hits(text) if hit.end > start and (hit.start or not self._cut)]
        if len(self._held) < LONGEST_MATCH:
            for hit in sorted(hits, key=lambda hit: -hit.start):
                if hit.start <= end <= hit.end and keep:  # it may yet grow, or cease to match
                    end = max(hit.start - 1, start)
        self._matched.update(hit.pattern for hit in hits if hit.start < end)
        self._cut |= end > 4 * self._hold
        self._sent, self._held = text[max(end - 4 * self._hold, 0) : end], text[end:]
        return masked(text, hits, start, end) if end > start else ""
