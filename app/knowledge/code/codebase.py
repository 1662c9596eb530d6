"""One owner's files as nodes and edges. A change has only those files looked at again that it could affect."""

from collections.abc import Iterator, Mapping

from app.core.encoding import Json
from app.knowledge.code.facts import Facts
from app.knowledge.code.ranking import communities_of, ranks_of
from app.knowledge.code.resolving import Resolver, Target
from app.knowledge.graph.ledger import mark_of
from app.knowledge.graph.schema import Edge, Node, Source


class Codebase:
    def __init__(self, holder: str) -> None:
        self._holder = holder
        self.files: Mapping[str, Facts] = {}
        self.sources: dict[str, Source] = {}
        """A version is the mark of its edges, a dash, and the mark of its nodes."""
        self._words: dict[str, set[str]] = {}

    def update(self, files: Mapping[str, Facts]) -> None:
        resolver, due = Resolver(files), self._affected(files)
        self.files, self.sources = files, {id: source for id, source in self.sources.items() if id in files}
        for id in due:
            edges = sorted(set(self._edges(resolver, id)))
            self.sources[id] = Source(id, mark_of(edges), [*self._nodes(resolver, id)], edges)
            self._words[id] = _words_in(files[id])
        edges = [edge for _, source in sorted(self.sources.items()) for edge in source.edges]
        ranks = ranks_of(edges)
        communities = communities_of([edge for edge in edges if edge.kind == "imports"], ranks)
        for id, source in self.sources.items():
            file, *symbols = source.nodes
            community = communities.get(file.id, file.id).split(":", 2)[2]
            if (
                id in due
                or file.data["community"] != community
                or any(n.rank != ranks.get(n.id, 1) for n in source.nodes)
            ):
                file = file._replace(data=file.data | {"community": community})
                nodes = [node._replace(rank=ranks.get(node.id, 1.0)) for node in (file, *symbols)]
                self.sources[id] = source._replace(
                    version=f"{source.version.partition('-')[0]}-{mark_of(nodes)}", nodes=nodes
                )

    def _affected(self, files: Mapping[str, Facts]) -> set[str]:
        changed = {id for id, facts in files.items() if self.files.get(id) is not facts}
        if files.keys() != self.files.keys() or any(_frame(files[id]) != _frame(self.files[id]) for id in changed):
            return set(files)
        names = {name for id in changed for name in _offered(files[id]) ^ _offered(self.files[id])}
        words = {word for name in names for word in name[0].split(".")}
        renamed = [(one.name, one.alias) for facts in files.values() for one in facts.imports if one.name != one.alias]
        while more := {alias for name, alias in renamed if name in words} - words:
            words |= more
        if any(
            words.intersection(base.split("."))
            for facts in files.values()
            for bases in facts.bases.values()
            for base in bases
        ):
            return set(files)
        return changed | {id for id in files if not words.isdisjoint(self._words[id])}

    def _id(self, target: Target) -> str:
        return (
            f"symbol:{self._holder}:{target.file}:{target.name}"
            if target.name
            else f"file:{self._holder}:{target.file}"
        )

    def _nodes(self, resolver: Resolver, file: str) -> Iterator[Node]:
        yield Node(self._id(Target(file, "")), self._holder, file, {})
        for name, symbol in self.files[file].symbols.items():
            data: Json = {"file": file, "line": symbol.line, "type": symbol.kind, "signature": symbol.signature}
            order = resolver.order_of(Target(file, name))[1:] if symbol.kind == "class" else []
            data |= {"doc": symbol.doc} if symbol.doc else {}
            data |= {"method_order": [f"{base.file}:{base.name}" for base in order]} if order else {}
            yield Node(self._id(Target(file, name)), self._holder, name, data)

    def _edges(self, resolver: Resolver, file: str) -> Iterator[Edge]:
        symbols = self.files[file].symbols

        def here(scope: str) -> str:
            return self._id(Target(file, scope if scope in symbols else ""))

        yield from (Edge(here(""), self._id(Target(other, "")), "imports") for other in resolver.imported(file))
        for name in symbols:
            yield Edge(here(name.rpartition(".")[0]), here(name), "defines")
            yield from (Edge(here(name), self._id(base), "inherits") for base in resolver.bases_of(Target(file, name)))
        called = sorted(resolver.called(file), key=lambda call: not call[2])  # so that a sure one replaces a guess
        guessed = {(here(scope), self._id(target)): guess for scope, target, guess in called}
        yield from (Edge(*ends, "calls", guess) for ends, guess in guessed.items())


def _frame(facts: Facts) -> object:
    """What can change the meaning of any name anywhere."""
    return facts.keys, facts.bases, [one for one in facts.imports if one.name == "*"]


def _offered(facts: Facts) -> set[tuple[str, str]]:
    imported = {(one.alias, str(one)) for one in facts.imports if one.alias}
    return imported | {(name.rpartition(".")[2], f"{name} {symbol.kind}") for name, symbol in facts.symbols.items()}


def _words_in(facts: Facts) -> set[str]:
    names = [*facts.symbols, *(name for some in facts.calls.values() for name in some)]
    names += [kind for some in facts.locals.values() for kind in some.values()]
    return set(".".join(names).split("."))
