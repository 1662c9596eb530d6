"""Reads one file's facts with tree-sitter. What to capture in each language is in `queries`."""

import re
from collections import defaultdict
from functools import cache
from importlib import import_module
from pathlib import Path
from typing import Any, NamedTuple

from tree_sitter import Language, Node, Parser, Query, QueryCursor

from app.knowledge.code.facts import Facts, Import, Symbol
from app.knowledge.code.modules import imports_of, keys_of

LARGEST = 2**20
MAIN = ("class", "function", "extension", "call", "local", "import", "default", "base", "doc")
UNKNOWN = "?"
"""Stands for an expression that is more than a name."""


class Grammar(NamedTuple):
    family: str
    package: str
    queries: tuple[str, ...]
    function: str = "language"


_JS, _CPP = Grammar("script", "javascript", ("javascript", "script")), Grammar("c", "cpp", ("c", "cpp"))
GRAMMARS = {
    **{ending: Grammar(name, name, (name,)) for ending, name in [(".py", "python"), (".go", "go"), (".rs", "rust")]},
    ".java": Grammar("java", "java", ("java",)),
    ".c": Grammar("c", "c", ("c",)),
    **dict.fromkeys((".js", ".jsx", ".mjs", ".cjs"), _JS),
    **dict.fromkeys((".h", ".hpp", ".hh", ".cpp", ".cc", ".cxx"), _CPP),
    **dict.fromkeys(
        (".ts", ".mts", ".cts"), Grammar("script", "typescript", ("typescript", "script"), "language_typescript")
    ),
    ".tsx": Grammar("script", "typescript", ("typescript", "script"), "language_tsx"),
}
TYPE_ARGUMENTS = re.compile(r"(::)?<.*>|\[.*\]|\| None$|^&(mut )?|[*\"']", re.DOTALL)
# TypeScript that is newer than its grammar: `<in T>`, `<out T>` and `export type *`.
NEWER = re.compile(rb"([<,]\s*)(?:(?:in|out) )+(?=[A-Z_])|(\bexport )type (?=\*)")
NAME = re.compile(r"[\w$#~]+(\.[\w$#~]+)*")


@cache
def _tools(grammar: Grammar) -> tuple[Parser, Query]:
    language = Language(getattr(import_module(f"tree_sitter_{grammar.package}"), grammar.function)())
    text = "".join((Path(__file__).parent / f"queries/{name}.scm").read_text() for name in grammar.queries)
    return Parser(language), Query(language, text)


def _text(node: Node) -> str:
    return (node.text or b"").decode(errors="replace")


def _dotted(text: str, *, is_type: bool = False) -> str:
    text = text.replace("->", ".").replace("super()", "super").replace("?.", ".")
    bare = TYPE_ARGUMENTS.sub("", text) if is_type else re.sub(r"(::)?<[\w:, ]*>", "", text)
    if NAME.fullmatch(name := "".join(bare.replace("::", ".").split())):
        return name
    last = name.rpartition(".")[2]
    return f"{UNKNOWN}.{last}" if not is_type and "." in name and NAME.fullmatch(last) else ""


def parse(file: Path, root: Path, stamp: list[int]) -> Facts:
    grammar = GRAMMARS[file.suffix]
    facts = Facts(stamp, grammar.family, keys_of(grammar.family, file, root), [], {}, {}, {}, {})
    parser, query = _tools(grammar)
    try:
        if stamp[1] > LARGEST:
            return facts._replace(error=f"it is over {LARGEST} bytes")
        source = file.read_bytes()
    except OSError as error:
        return facts._replace(error=f"it can't be read: {error.strerror}")
    tree = parser.parse(source)
    if tree.root_node.has_error and grammar.package == "typescript":
        tree = parser.parse(NEWER.sub(rb"\1\2", source))
    if line := _fault_in(tree.root_node, macros=grammar.family == "c"):
        return facts._replace(error=f"it does not parse at line {line}")
    if grammar.family == "go":
        facts.imports.append(Import(facts.keys, "*", written=False))
    _gather(facts, file, [captures for _, captures in QueryCursor(query).matches(tree.root_node)])
    return facts


def _fault_in(node: Node, *, macros: bool) -> int | None:
    """Macros make sound C look faulty here and there, so only a file that is mostly so is given up."""
    lost = sum(child.end_byte - child.start_byte for child in node.children if child.is_error)
    if not node.has_error or (macros and not node.is_error and lost < node.end_byte / 2):
        return None
    while not node.is_error and (inner := next((child for child in node.children if child.has_error), None)):
        node = inner
    return node.start_point.row + 1


def _gather(facts: Facts, file: Path, matches: list[dict[str, list[Node]]]) -> None:
    def main_of(match: dict[str, list[Node]]) -> tuple[str, Node]:
        return next((kind, match[kind][0]) for kind in MAIN if kind in match)

    found: list[Any] = [(*main_of(match), match) for match in matches]
    found.sort(key=lambda item: (item[1].start_byte, -item[1].end_byte))
    scopes, calls = [("", float("inf"))], defaultdict[str, dict[str, None]](dict)
    for kind, node, match in found:
        while node.start_byte >= scopes[-1][1]:
            scopes.pop()
        scope = scopes[-1][0]
        if kind == "call":
            receiver = "".join(f"{_text(part)}." for part in match.get("receiver", ()))
            if name := _dotted(receiver + _text(node)):
                calls[scope][name] = None
        elif kind == "local":
            known, name = facts.locals.setdefault(scope, {}), _text(node)
            known[name] = known.get(name) or "".join(_dotted(_text(t), is_type=True) for t in match.get("type", ()))
        elif kind == "import":
            facts.imports.extend(imports_of(facts.family, _text(node), file, facts.keys))
        elif kind == "default":
            facts.imports.append(Import(facts.keys[:1], _text(node), kind, written=False))
        elif kind == "base":
            facts.bases.setdefault(scope, []).append(_dotted(_text(node), is_type=True))
        elif kind == "doc":
            if (symbol := facts.symbols.get(scope)) and not symbol.doc:
                facts.symbols[scope] = symbol._replace(doc=_summary(_text(node)))
        elif name := ".".join(_dotted(_text(part), is_type=True) for part in (*match.get("owner", ()), *match["name"])):
            scopes.append((name := f"{scope}.{name}".lstrip("."), node.end_byte))
            if kind != "extension":
                facts.symbols[name] = _symbol(kind, node, facts.family)
            if kind == "class" and facts.family == "python":  # it may be defined twice, in the arms of an `if`
                facts.bases.pop(name, None)
    facts.calls.update({scope: list(names) for scope, names in calls.items()})


def _symbol(kind: str, node: Node, family: str) -> Symbol:
    body, comments = node.child_by_field_name("body"), list[str]()
    head = (node.text or b"")[: min(body.start_byte - node.start_byte, 600) if body else 200].decode(errors="replace")
    before = (node if node.prev_named_sibling or not node.parent else node.parent).prev_named_sibling
    while family != "python" and before and "comment" in before.type and len(comments) < 20:
        comments, before = [_text(before).strip(), *comments], before.prev_named_sibling
    signature = " ".join((head if body else head.partition("\n")[0]).split())[:200]
    return Symbol(kind, node.start_point.row + 1, signature, _summary(re.sub(r"[/*]+", " ", "\n".join(comments))))


def _summary(doc: str) -> str:
    return " ".join(doc.strip().partition("\n\n")[0].split())[:200]
