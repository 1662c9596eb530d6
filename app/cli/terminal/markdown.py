"""Markdown that arrives in pieces. A block is laid out for good once the next has begun."""

from collections.abc import Iterable
from itertools import pairwise

from markdown_it import MarkdownIt
from markdown_it.token import Token
from rich.console import Console, ConsoleOptions, RenderResult
from rich.markdown import Markdown, TableElement
from rich.table import Table
from rich.text import Text

from app.cli.text import printable

# What a piece from the end of a block needs from its start: the fence, or a table's header.
OPENING_LINES = {"fence": 1, "table_open": 2}


def _parser() -> MarkdownIt:
    # Rich drops HTML, such as the <T> of List<T>, and a reference may be defined after its use has been printed.
    return MarkdownIt("commonmark", {"html": False}).enable(["strikethrough", "table"]).disable("reference")


PARSER, BLOCKS = _parser(), _parser().disable("inline")


class _WholeTable(TableElement):
    """Rich would cut off a word that is wider than its column, such as a path."""

    def __rich_console__(self, console: Console, options: ConsoleOptions) -> RenderResult:
        for table in super().__rich_console__(console, options):
            for column in table.columns if isinstance(table, Table) else ():
                column.overflow = "fold"
            yield table


class _Markdown(Markdown):
    elements = Markdown.elements | {"table_open": _WholeTable}


def _clean(tokens: Iterable[Token]) -> None:
    """After parsing, since an entity or a link's percent signs can spell what the source doesn't hold."""
    for token in tokens:
        token.content = printable(token.content)
        token.attrs = {name: printable(was) if isinstance(was, str) else was for name, was in token.attrs.items()}
        if token.type == "softbreak":  # in a chat, a new line is meant as one
            token.type = "hardbreak"
        _clean(token.children or ())


def laid_out(console: Console, source: str) -> list[Text]:
    # A link shows where it leads. As a hyperlink, its address would be hidden inside an escape sequence.
    markdown = _Markdown("", code_theme="ansi_dark", hyperlinks=False)
    markdown.parsed = PARSER.parse(source)
    _clean(markdown.parsed)
    rows = console.render_lines(markdown, pad=False)
    lines = [Text.assemble(*((piece.text, piece.style or "") for piece in row)) for row in rows]
    for line in lines:
        line.rstrip()  # padding would be copied with the text, and wrap when the window shrinks
    written = [number for number, line in enumerate(lines) if line]
    return lines[written[0] : written[-1] + 1] if written else []


class Draft:
    """The part of a message that is not yet printed."""

    def __init__(self) -> None:
        self._text = ""
        self._open: Token | None = None
        self._parsed = 0

    def add(self, text: str) -> None:
        self._text += printable(text)

    def take(self, everything: bool = False) -> list[str]:
        """The blocks that no more text can change. Half a line can look like a new block, so it has no say."""
        end = len(self._text) if everything else self._text.rfind("\n") + 1
        # A long block is parsed again only when it has grown by a share, so that the cost in all stays linear.
        if not everything and end <= self._parsed * 1.05:
            return []
        lines = self._text.split("\n")
        blocks = [token for token in BLOCKS.parse(self._text[:end]) if token.level == 0 and token.map]
        starts = [block.map[0] for block in blocks if block.map] + [len(lines)] * everything
        taken = ["\n".join(lines[start:after]) + "\n" for start, after in pairwise(starts)]
        rest = "\n".join(lines[starts[-1] if starts else 0 :])
        self._parsed, self._text = end - len(self._text) + len(rest), rest
        self._open = blocks[-1] if blocks and not everything else None
        return taken

    def tail(self, rows: int, columns: int) -> str:
        """Enough of the end to fill the screen."""
        lines = self._text[-rows * columns :].split("\n")[-rows:]
        if len(end := "\n".join(lines)) == len(self._text):
            return end
        count = OPENING_LINES.get(self._open.type, 0) if self._open else 0
        return "\n".join([*self._text.split("\n", count)[:count], *lines[count:]])
