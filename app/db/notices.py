"""Hints to the other replicas. One may be lost, so whatever it tells of must be in the database too."""

from collections.abc import Callable

Listener = Callable[[str | None], None]
"""It is given None when some may have been missed: once it has begun to listen, and after each lost connection."""

LONGEST = 7900  # bytes; PostgreSQL takes 8000


class Notices:
    """Those of a gateway that is alone, and so has nobody to tell."""

    def send(self, channel: str, line: str) -> None:
        pass

    def listen(self, channel: str, listener: Listener) -> Callable[[], None]:
        """Gives the function that stops it."""
        return lambda: None
