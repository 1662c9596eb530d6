"""What a run has finished, keyed by step path, so that a replay need not do it again."""

from collections import Counter
from typing import Any

from app.core.encoding import Json, digest
from app.core.errors import ReplayError
from app.db import runs
from app.db.writer import Write
from app.runtime.log import Log


class Journal:
    def __init__(self, log: Log, identity: Json) -> None:
        self._log, self._identity = log, identity
        self._entries: dict[str, tuple[str, Any]] = {}
        self._inputs: Counter[str] = Counter()

    def restore(self, path: str, input_hash: str, value: Any) -> None:
        self._entries[path] = input_hash, value
        self._inputs[input_hash] += 1

    def record(self, path: str, value: Any, input: Any) -> None:
        if path in self._entries:
            raise ReplayError(f"Two steps ran as '{path}'. Give each call its own name.")
        input_hash = digest(input)
        self._log.stage(Write(runs.RECORD, self._identity | {"path": path, "input": input_hash, "value": value}))
        self.restore(path, input_hash, value)

    def recall(self, path: str, input: Any) -> Any:
        if path not in self._entries:
            return None
        input_hash, value = self._entries[path]
        if input_hash != digest(input):
            raise ReplayError(
                f"'{path}' already ran with another input. Give each call its own name, "
                "and compute anything that varies, such as the time, inside a call."
            )
        return value

    def values(self, input: Any, below: str = "") -> list[Any]:
        wanted, starts = digest(input), (f"{below}/", f"{below}#") if below else ""
        found = self._entries.items() if self._inputs[wanted] else ()
        return [value for path, (input_hash, value) in found if input_hash == wanted and path.startswith(starts)]

    def count(self, input: Any) -> int:
        return self._inputs[digest(input)]
