"""Untrusted Markdown as HTML that runs nothing, loads nothing and needs no inline style."""

import re
from collections.abc import Sequence
from functools import cache
from html import escape
from itertools import pairwise

from markdown_it import MarkdownIt
from markdown_it.renderer import RendererHTML
from markdown_it.token import Token
from markdown_it.utils import EnvType, OptionsDict
from pygments import highlight
from pygments.formatters.html import HtmlFormatter
from pygments.lexer import Lexer
from pygments.lexers import get_lexer_by_name

SAFE_LINK = re.compile(r"https?://|mailto:", re.IGNORECASE)
SOURCE = r"[^\[\];\n]{1,200}\.[a-zA-Z]\w{1,4}(?:, [^\[\];\n]{1,100})?"
MARKED = re.compile(r"(?P<url>\bhttps?://[^\s<>\[\]()]*[\w/=#])|(?<!\w)\[(?P<cited>[^\[\]\n]{1,1000})\]")
# A lexer's patterns can take very long on odd input, so only well-worn ones are used, and only on code of a usual size.
LANGUAGES = (
    "bash sh shell zsh console powershell c cpp c++ csharp cs css diff docker dockerfile go graphql hcl terraform "
    "html ini java javascript js jsx json kotlin lua make makefile php python py r ruby rb rust rs scala sql swift "
    "toml typescript ts tsx xml yaml"
)
LONGEST_CODE, LONGEST_LINE = 30_000, 500
FORMATTER = HtmlFormatter(nowrap=True)


class Renderer(RendererHTML):
    """Each method renders the tokens of its name."""

    def text(self, tokens: Sequence[Token], idx: int, options: OptionsDict, env: EnvType) -> str:
        text, parts, done = tokens[idx].content, [], 0
        for found in () if env.get("in_link") else MARKED.finditer(text):
            parts += [escape(text[done : found.start()]), _marked(found)]
            done = found.end()
        return "".join(parts) + escape(text[done:])

    def link_open(self, tokens: Sequence[Token], idx: int, options: OptionsDict, env: EnvType) -> str:
        env["in_link"] = True
        return _opening(str(tokens[idx].attrs["href"]))

    def link_close(self, tokens: Sequence[Token], idx: int, options: OptionsDict, env: EnvType) -> str:
        env["in_link"] = False
        return "</a>"

    def image(self, tokens: Sequence[Token], idx: int, options: OptionsDict, env: EnvType) -> str:
        """A link in its place, since loading it would tell its host whatever the model put in the address."""
        label = escape(f"Image: {tokens[idx].content}".removesuffix(": "))
        return label if env.get("in_link") else f"{_opening(str(tokens[idx].attrs['src']))}{label}</a>"

    def th_open(self, tokens: Sequence[Token], idx: int, options: OptionsDict, env: EnvType) -> str:
        cell = tokens[idx]
        side = str(cell.attrs.get("style", "")).removeprefix("text-align:")
        return f'<{cell.tag} class="{side}">' if side else f"<{cell.tag}>"

    td_open = th_open

    def fence(self, tokens: Sequence[Token], idx: int, options: OptionsDict, env: EnvType) -> str:
        language, code = "".join(tokens[idx].info.lower().split()[:1])[:30], tokens[idx].content
        usual = len(code) <= LONGEST_CODE and all(len(line) <= LONGEST_LINE for line in code.split("\n"))
        known = language in LANGUAGES.split()
        html = highlight(code, _lexer(language), FORMATTER) if usual and known else escape(code)
        return f'<pre data-language="{escape(language)}"><code>{html}</code></pre>\n'


class Parser(MarkdownIt):
    def validateLink(self, url: str) -> bool:
        return bool(SAFE_LINK.match(url))


def _opening(url: str) -> str:
    return f'<a href="{escape(url)}" title="{escape(url)}" target="_blank" rel="noopener noreferrer">'


def _marked(found: re.Match[str]) -> str:
    if url := found["url"]:
        return f"{_opening(url)}{escape(url)}</a>"
    sources = [source.strip() for source in found["cited"].split(";")]
    if all(re.fullmatch(SOURCE, source) for source in sources):
        return " ".join(f"<cite>{escape(source)}</cite>" for source in sources)
    return escape(found[0])


@cache
def _lexer(language: str) -> Lexer:
    return get_lexer_by_name(language, stripnl=False)


# With no link references a block depends on no other, and a short text can't expand into a huge one.
# Each unclosed bracket costs as much as the nesting that is allowed, which by default is 100.
PARSER = Parser("js-default", {"breaks": True, "maxNesting": 20}, renderer_cls=Renderer).disable("reference")


def blocks_of(text: str) -> list[tuple[int, str]]:
    """The first line and the HTML of each top-level block."""
    tokens = PARSER.parse(text)
    starts = {n: token.map[0] for n, token in enumerate(tokens) if token.level == 0 and token.map}
    return [
        (starts[start], PARSER.renderer.render(tokens[start:end], PARSER.options, {}))
        for start, end in pairwise([*starts, len(tokens)])
    ]
