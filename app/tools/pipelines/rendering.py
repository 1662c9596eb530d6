"""Markdown as text or as a page that stands alone. HTML in it stays text, and the page can load nothing."""

import hashlib
from base64 import b64encode
from collections.abc import Iterator
from html import escape
from pathlib import Path
from string import Template
from textwrap import indent

from markdown_it import MarkdownIt
from markdown_it.tree import SyntaxTreeNode

from app.core.encoding import Json

MARKDOWN = MarkdownIt("js-default")
PAGE = Template(Path(__file__).with_name("page.html").read_text())
STEPPER = Path(__file__).with_name("stepper.js").read_text()


def page(markdown: str) -> str:
    headings = (node for node in _tree(markdown).children if node.type == "heading")
    return _page(next(map(_words, headings), "Document"), MARKDOWN.render(markdown))


def explanation(title: str, stops: list[Json]) -> str:
    sections = (
        f"<section><h2>{escape(stop['title'])}</h2>{MARKDOWN.render(stop['markdown'])}"
        f"<details><summary>{escape(stop['question'])}</summary>{MARKDOWN.render(stop['answer'])}</details></section>"
        for stop in stops
    )
    return _page(title, f"<h1>{escape(title)}</h1><nav></nav>{''.join(sections)}<script>{STEPPER}</script>")


def _page(title: str, body: str) -> str:
    return PAGE.substitute(
        title=escape(title), body=body, script=b64encode(hashlib.sha256(STEPPER.encode()).digest()).decode()
    )


def plain(markdown: str) -> str:
    return "\n\n".join(_blocks(_tree(markdown))) + "\n"


def _tree(markdown: str) -> SyntaxTreeNode:
    return SyntaxTreeNode(MARKDOWN.parse(markdown))


def _blocks(parent: SyntaxTreeNode) -> Iterator[str]:
    for node in parent.children:
        match node.type:
            case "heading":
                yield f"{(title := _words(node))}\n{('=' if node.tag == 'h1' else '-') * len(title)}"
            case "bullet_list" | "ordered_list":
                yield "\n".join(map(_item, node.children))
            case "fence" | "code_block":
                yield indent(node.content.rstrip("\n"), "    ")
            case "blockquote":
                yield indent("\n\n".join(_blocks(node)), "  ")
            case "table":
                yield "\n".join(
                    " | ".join(map(_words, row.children)) for part in node.children for row in part.children
                )
            case _:
                yield _words(node) or "* * *"


def _item(item: SyntaxTreeNode) -> str:
    mark = f"{item.info}. " if item.info else "- "
    return mark + indent("\n".join(_blocks(item)), " " * len(mark)).lstrip()


def _words(node: SyntaxTreeNode) -> str:
    if not node.children:
        return "\n" if node.type.endswith("break") else "" if node.is_nested else node.content
    words, target = "".join(map(_words, node.children)), node.attrs.get("href") or node.attrs.get("src")
    return f"{words} ({target})" if target and target != words else words
