"""Customer service: the FAQ and the tickets are Markdown files in the workspace."""

import re
from collections import Counter
from collections.abc import Iterator
from datetime import UTC, datetime
from functools import partial
from importlib import import_module
from pathlib import Path
from textwrap import indent
from typing import Any

from app.core.encoding import Json, digest
from app.core.loading import importing
from app.knowledge.words import terms_of
from app.tools.own import TEXT, own_tool, text
from app.tools.tool import Invocation, Tool
from app.tools.workspace.files import Files, off_loop
from app.tools.workspace.folder import Folder, Refused

FOUND, LONGEST = 5, 4000
QUESTION = re.compile(
    r"^(?=#{1,6}\s|\W{0,4}Q(?:uestion)?\s?\d*[:.]|\*\*.+\?\*\*\s*$|.{0,200}\?\s*\n(?!\s*$))", re.MULTILINE
)


def tools(files: Files) -> Iterator[Tool]:
    where = text("A Markdown or text file, or a folder of them.", default="faq")
    about = "Find the entries of the FAQ that best match a question."
    yield own_tool(
        "search_faq", about, partial(_search, files.folder), {"question": TEXT, "faq": where}, read_only=True
    )
    fields = {"question": TEXT, "category": TEXT, "urgency": TEXT, "input": text("The customer's own words.")}
    yield own_tool("open_ticket", "Leave a ticket in `tickets` for a person.", partial(_open, files), fields)


async def _search(folder: Folder, _invocation: Invocation, question: str, faq: str) -> Any:
    lexical = await importing(lambda: import_module("app.knowledge.lexical"))

    def search() -> list[Json]:
        entries = [
            {"file": str(path.relative_to(folder.root)), "text": entry.strip()[:LONGEST]}
            for path in _pages(folder, faq)
            for entry in _entries(folder.read_text(path))
        ]
        scores = lexical.Lexical([Counter(terms_of(entry["text"])) for entry in entries]).scores(terms_of(question))
        return [entries[position] for position in (-scores).argsort(kind="stable")[:FOUND] if scores[position]]

    return await off_loop(search)


def _entries(page: str) -> Iterator[str]:
    """A question with its answer. A heading that has nothing under it goes with what follows."""
    held = ""
    for piece in QUESTION.split(page):
        held += piece
        if "\n" in piece.strip():
            yield held
            held = ""
    yield from filter(str.strip, [held])


def _pages(folder: Folder, faq: str) -> list[Path]:
    place = folder.locate(faq)
    named = [
        path
        for path, _ in folder.entries(place.parent)
        if place.name.casefold() in (path.name.casefold(), path.stem.casefold())
    ]
    inside = [page for path in named for page in ([p for p, _ in folder.entries(path)] if path.is_dir() else [path])]
    if not (pages := [folder.locate(page) for page in inside if page.suffix.casefold() in (".md", ".txt")]):
        raise Refused(f"The workspace has no {faq}.md, {faq}.txt or folder of such files called {faq}")
    return pages


async def _open(files: Files, invocation: Invocation, question: str, category: str, urgency: str, said: str) -> Json:
    id, now = digest(invocation.run.id, invocation.call.path)[:8].upper(), datetime.now(UTC)
    facts = {
        "Opened": f"{now:%Y-%m-%d %H:%M} UTC",
        "Chat": invocation.run.chat_id,
        "Category": category,
        "Urgency": urgency,
    }
    lines = [f"{name}: {' '.join(value.split())}" for name, value in (facts | {"Summary": question}).items()]
    # Indented, so that nothing a customer wrote is markup to whoever opens it.
    body = indent("\n".join([*lines, "", said]), "    ")
    content = f"# Ticket {id}\n\n{body}\n"
    real = await off_loop(files.folder.locate, f"tickets/{id}.md")
    return {"id": id, "path": await files.save(invocation, real, content)}
