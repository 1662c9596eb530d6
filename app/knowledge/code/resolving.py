"""Looks up what each name means, across files and repositories."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping
from functools import cache
from itertools import islice
from typing import NamedTuple

from app.knowledge.code.facts import Facts, Import
from app.knowledge.code.parsing import UNKNOWN

SELF = ("self", "this", "cls", "Self")
# A call of one of these on something unknown is far more often the standard library's.
EVERYDAY = frozenset(
    dir(dict) + dir(list) + dir(str) + dir(set) + "read write close open push map filter then len clone unwrap".split()  # noqa: SIM905
)


class Target(NamedTuple):
    """A symbol in a file or, with no file, the module of that key."""

    file: str
    name: str


class Resolver:
    def __init__(self, files: Mapping[str, Facts]) -> None:
        """A file's id begins with its repository's name and a slash."""
        self.files = files
        self._modules = defaultdict[tuple[str, str], list[str]](list)
        self._namesakes = defaultdict[tuple[str, str], list[Target]](list)
        for id, facts in files.items():
            for key in facts.keys:
                self._modules[facts.family, key].append(id)
            for name in facts.symbols:
                self._namesakes[facts.family, name.rpartition(".")[2]].append(Target(id, name))
        self._in_file, self.order_of = cache(self._in_file), cache(self.order_of)  # type: ignore[method-assign]
        self._under_way: set[object] = set()

    def _files_of(self, asker: str, key: str) -> list[str]:
        """The asker's own repository comes before others."""
        found = self._modules.get((self.files[asker].family, key), [])
        return [id for id in found if id.partition("/")[0] == asker.partition("/")[0]] or found

    def imported(self, file: str) -> set[str]:
        found: set[str] = set()
        for one in (one for one in self.files[file].imports if one.written):
            keys = [key for module in one.modules for key in (f"{module}.{one.name}", module)]
            ids = next(filter(None, (self._files_of(file, key) for key in keys)), [])
            found.update(ids if self.files[file].family != "c" or len(ids) == 1 else ())
        return found - {file}

    def _bound(self, file: str, one: Import, name: str) -> Target | None:
        found = (self._member(file, Target("", key), name) if name else self._module(file, key) for key in one.modules)
        return next(filter(None, found), None)

    def _module(self, asker: str, key: str) -> Target | None:
        return Target("", key) if self._files_of(asker, key) else None

    def _in_file(self, file: str, name: str) -> Target | None:
        if name in (facts := self.files[file]).symbols:
            return Target(file, name)
        if (file, name) in self._under_way:
            return None
        self._under_way.add((file, name))
        named = (self._bound(file, one, one.name) for one in facts.imports if one.alias == name)
        starred = (self._bound(file, one, name) for one in facts.imports if one.name == "*" and facts.family != "c")
        found = next(filter(None, named), None) or next(filter(None, starred), None)
        self._under_way.remove((file, name))
        return found

    def _member(self, asker: str, holder: Target, name: str) -> Target | None:
        if holder.file:
            return next(filter(None, (self._own(base, name) for base in self.order_of(holder))), None)
        ids = self._files_of(asker, holder.name)
        if own := next((Target(id, name) for id in ids if name in self.files[id].symbols), None):
            return own
        passes_on = self.files[asker].family not in ("go", "java")
        handed = (self._in_file(id, name) for id in ids if passes_on)
        return next(filter(None, handed), None) or self._module(asker, f"{holder.name}.{name}")

    def _own(self, holder: Target, name: str) -> Target | None:
        """Outside Python, JavaScript and Java, a method may be in another file than its type."""
        facts, wanted = self.files[holder.file], f"{holder.name}.{name}"
        if wanted in facts.symbols or facts.family in ("python", "script", "java"):
            return Target(holder.file, wanted) if wanted in facts.symbols else None
        found = [target for target in self._namesakes.get((facts.family, name), ()) if target.name == wanted]
        near = [target for target in found if self.files[target.file].keys == facts.keys] or found
        return near[0] if len(near) == 1 else None

    def _lookup(self, file: str, scope: str, dotted: str) -> Target | None:
        first, *rest = dotted.split(".")
        if first in ("super", *SELF):
            own = self._class_around(file, scope)
            if own and first == "super":
                inherited = (self._own(base, rest[0] if rest else "constructor") for base in self.order_of(own)[1:])
                return None if rest[1:] else next(filter(None, inherited), None)
            found = own if rest or first != "self" else None
        else:
            found = self._in_scope(file, scope, first, is_called=not rest)
        for name in rest:
            found = found and self._member(file, found, name)
        return found

    def _in_scope(self, file: str, scope: str, name: str, *, is_called: bool) -> Target | None:
        facts, inner = self.files[file], scope
        while inner:
            is_class = inner in facts.symbols and facts.symbols[inner].kind == "class"
            if inner == scope or not is_class:
                if f"{inner}.{name}" in facts.symbols:
                    return Target(file, f"{inner}.{name}")
                if (kind := facts.locals.get(inner, {}).get(name)) is not None:
                    found = None if is_called or not kind else self._lookup(file, inner.rpartition(".")[0], kind)
                    return found if found and self._is_class(found) else None
            inner = inner.rpartition(".")[0]
        own = self._class_around(file, scope) if is_called and facts.family in ("java", "c") else None
        if own and name != own.name.rpartition(".")[2] and (method := self._member(file, own, name)):
            return method
        if facts.family == "rust" and name == "crate":
            return Target("", facts.keys[0].partition(".")[0])
        if facts.family == "c":  # the linker has one namespace
            return self._in_file(file, name) or self._only(
                file, name, lambda target: target.name == name and self._is_linked(target)
            )
        return self._in_file(file, name) or (self._module(file, name) if facts.family == "rust" else None)

    def _only(self, file: str, name: str, fits: Callable[[Target], bool]) -> Target | None:
        namesakes = self._namesakes.get((self.files[file].family, name), ())
        found = list(islice(filter(fits, namesakes), 2))
        return found[0] if len(found) == 1 else None

    def _is_linked(self, target: Target) -> bool:
        """What is `static` is seen only in its own file, or where that is included."""
        signature = self.files[target.file].symbols[target.name].signature
        return not (signature.startswith("static ") and target.file.endswith((".c", ".cc", ".cpp", ".cxx")))

    def _is_class(self, target: Target) -> bool:
        return bool(target.file) and self.files[target.file].symbols[target.name].kind == "class"

    def _class_around(self, file: str, scope: str) -> Target | None:
        while scope := scope.rpartition(".")[0]:
            found = (
                Target(file, scope)
                if scope in self.files[file].symbols
                else self._in_scope(file, "", scope, is_called=False)
            )
            if found and self._is_class(found):
                return found
        return None

    def bases_of(self, holder: Target) -> list[Target]:
        file, scope = holder.file, holder.name.rpartition(".")[0]
        names = self.files[file].bases.get(holder.name, ())
        # A namespace of C++ is no part of a symbol's name.
        found = (
            self._lookup(file, scope, name.rpartition(".")[2] if self.files[file].family == "c" else name)
            for name in names
        )
        return [base for base in found if base and base != holder and self._is_class(base)]

    def order_of(self, holder: Target) -> list[Target]:
        """Where a method is looked for, by C3, among the classes that are indexed."""
        if holder in self._under_way:
            return [holder]
        self._under_way.add(holder)
        bases = self.bases_of(holder)
        lines, order = [line for line in (*map(self.order_of, bases), bases) if line], [holder]
        self._under_way.remove(holder)
        while lines:
            order.append(head := next((a[0] for a in lines if all(a[0] not in b[1:] for b in lines)), lines[0][0]))
            lines = [rest for line in lines if (rest := [base for base in line if base != head])]
        return order

    def called(self, file: str) -> Iterator[tuple[str, Target, bool]]:
        """Each caller with what it calls, and whether that is a guess: the only method of that name."""
        facts = self.files[file]
        imported = {one.alias for one in facts.imports}
        for scope, names in facts.calls.items():
            for dotted in names:
                (first, _, _), last = dotted.partition("."), dotted.rpartition(".")[2]
                if first != UNKNOWN and (found := self._lookup(file, scope, dotted)):
                    yield from [(scope, found, False)] * bool(found.file)
                elif last != dotted and last not in EVERYDAY and first not in imported:
                    found = self._only(file, last, lambda target: "." in target.name or facts.family == "c")
                    yield from [(scope, found, True)] if found else ()
