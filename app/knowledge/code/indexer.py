"""Loads the earlier state, scans, parses what has changed, and stores what differs."""

from collections.abc import Iterator
from contextlib import suppress
from heapq import nlargest
from pathlib import Path

from pydantic_core import from_json

from app.core.encoding import Json, digest, dumps
from app.knowledge.code.codebase import Codebase
from app.knowledge.code.facts import Facts
from app.knowledge.code.modules import forget_layout
from app.knowledge.code.parsing import GRAMMARS, parse
from app.knowledge.graph.ledger import Ledger
from app.knowledge.graph.schema import Node
from app.knowledge.walking import unignored
from app.knowledge.words import words_of
from app.knowledge.working import WorkFailed

FORMAT, MOST_FILES, MOST_DESCRIBED = 1, 50_000, 10_000
NEVER = ("node_modules", "__pycache__", "site-packages")


class Indexer:
    def __init__(self, ledger: Ledger, folder: Path) -> None:
        self._ledger, self._folder = ledger, folder
        self._codebases: dict[str, Codebase] = {}
        self._parsed: dict[tuple[str, str], dict[str, Facts]] = {}

    def index(self, holder: str, repositories: dict[str, str], scanned: list[str]) -> dict[str, Json]:
        """The holder's repositories are resolved together. Gives a report on each that is `scanned`."""
        forget_layout()
        files, reports = dict[str, Facts](), dict[str, Json]()
        for name, path in repositories.items():
            known = self._earlier(holder, path)
            if name in scanned or not known:
                known, reports[name] = self._scan(holder, Path(path), known)
            files |= {f"{name}/{file}": facts for file, facts in known.items() if not facts.error}
        codebase = self._codebases.setdefault(holder, Codebase(holder))
        codebase.update(files)
        self._store(f"code {holder}", codebase)
        return reports

    def scan(self, holder: str, repositories: dict[str, str], name: str, shared: bool) -> tuple[Json, str | None]:
        """Index one of them again. Gives the reports, and if other replicas need them, its facts."""
        return self.index(holder, repositories, [name]), self.facts(holder, repositories[name]) if shared else None

    def _cache(self, holder: str, path: str) -> Path:
        return self._folder / f"{digest(FORMAT, holder, path)}.json"

    def _earlier(self, holder: str, path: str) -> dict[str, Facts]:
        if (holder, path) not in self._parsed:
            self._parsed[holder, path] = {}
            with suppress(OSError, ValueError, TypeError):
                written = from_json(self._cache(holder, path).read_bytes())
                self._parsed[holder, path] = {file: Facts.read(facts) for file, facts in written.items()}
        return self._parsed[holder, path]

    def facts(self, holder: str, path: str) -> str:
        """What has been parsed, for another replica to `adopt`."""
        return dumps([FORMAT, self._earlier(holder, path)])

    def adopt(self, holder: str, path: str, facts: str) -> None:
        if facts != self.facts(holder, path) and (given := from_json(facts))[0] == FORMAT:
            self._cache(holder, path).write_text(dumps(given[1]))
            del self._parsed[holder, path]

    def forget(self, holder: str, path: str) -> None:
        self._parsed.pop((holder, path), None)
        self._cache(holder, path).unlink(missing_ok=True)

    def _scan(self, holder: str, root: Path, known: dict[str, Facts]) -> tuple[dict[str, Facts], Json]:
        stamps = dict(_stamps(root))
        if len(stamps) > MOST_FILES:
            raise WorkFailed(f"{root} has over {MOST_FILES} source files")
        moved = any(Path(file).name == "__init__.py" for file in stamps.keys() ^ known.keys())
        changed = [file for file, stamp in stamps.items() if moved or file not in known or known[file].stamp != stamp]
        found = {file: known[file] for file in stamps if file in known}
        found |= {file: parse(root / file, root, stamps[file]) for file in changed}
        if changed or len(found) != len(known):
            self._parsed[holder, str(root)] = found
            self._cache(holder, str(root)).write_text(dumps(found))
        skipped = {file: facts.error for file, facts in found.items() if facts.error}
        symbols = sum(len(facts.symbols) for facts in found.values())
        return found, {
            "files": len(found) - len(skipped),
            "parsed": len(changed),
            "symbols": symbols,
            "skipped": skipped,
        }

    def _store(self, family: str, codebase: Codebase) -> None:
        sources = codebase.sources
        stale = self._ledger.reconcile(family, {key: source.version for key, source in sources.items()})
        relinked = {key for key in stale if self._ledger.version_of(family, key)[:16] != sources[key].version[:16]}
        self._ledger.put(family, [sources[key] for key in stale], set(stale) - relinked)

    def _nodes(self, holder: str, repositories: dict[str, str]) -> Iterator[Node]:
        if holder not in self._codebases:
            self.index(holder, repositories, [])
        return (node for source in self._codebases[holder].sources.values() for node in source.nodes)

    def described(self, holder: str, repositories: dict[str, str]) -> dict[str, str]:
        """The highest ranked symbols that have a description, in words to be embedded."""
        nodes = nlargest(
            MOST_DESCRIBED, (n for n in self._nodes(holder, repositories) if "doc" in n.data), lambda n: n.rank
        )
        return {node.id: f"{' '.join(words_of(node.name))}: {node.data['doc']}" for node in nodes}

    def functions(self, holder: str, repositories: dict[str, str], names: list[str]) -> list[tuple[str, str]]:
        """Each name with the id of each function, outside any class, that has it."""
        wanted, nodes = set(names), self._nodes(holder, repositories)
        return [(node.name, node.id) for node in nodes if node.name in wanted and node.data.get("type") == "function"]


def _stamps(root: Path) -> Iterator[tuple[str, list[int]]]:
    for name, entry in unignored(root, NEVER):
        if name[name.rfind(".") :] in GRAMMARS and name.isprintable():
            yield name, [(about := entry.stat()).st_mtime_ns, about.st_size]
