"""What one file says, before any name in it is looked up."""

from typing import Any, NamedTuple


class Import(NamedTuple):
    modules: list[str]
    """The keys that it may mean, the likeliest first."""
    name: str = ""
    """What is taken from it: nothing but the module, or one name, or `*`."""
    alias: str = ""
    written: bool = True
    """False for what a file sees without importing it, which makes no edge."""


class Symbol(NamedTuple):
    kind: str
    line: int
    signature: str
    doc: str


class Facts(NamedTuple):
    """Names are dotted, whatever the language writes. A scope is a symbol's name, or "" for the file."""

    stamp: list[int]
    family: str
    keys: list[str]
    """By which it can be imported."""
    imports: list[Import]
    symbols: dict[str, Symbol]
    bases: dict[str, list[str]]
    calls: dict[str, list[str]]
    locals: dict[str, dict[str, str]]
    """Each with its class, if that is plain."""
    error: str = ""

    @classmethod
    def read(cls, written: list[Any]) -> "Facts":
        facts = cls(*written)
        symbols = {name: Symbol(*symbol) for name, symbol in facts.symbols.items()}
        return facts._replace(imports=[Import(*one) for one in facts.imports], symbols=symbols)
