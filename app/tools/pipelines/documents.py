"""Writes Markdown out as Markdown, plain text or a page of HTML, and a walkthrough as a page to step through."""

import asyncio
from collections.abc import Iterator
from functools import partial
from importlib import import_module
from pathlib import Path
from typing import Any

from app.core.encoding import Json
from app.core.loading import importing
from app.flow.schemas import list_of, object_of
from app.tools.own import TEXT, own_tool, text
from app.tools.tool import Invocation, Tool
from app.tools.workspace.files import Files

FORMATS = {".html": "page", ".htm": "page", ".txt": "plain"}
STOP = object_of({"title": TEXT, "markdown": TEXT, "question": TEXT, "answer": TEXT})


def tools(files: Files) -> Iterator[Tool]:
    path = text("From the top of the workspace. One that ends in .html or .txt is converted.")
    about = "Write a document from Markdown."
    yield files.writer(own_tool("write_document", about, partial(_document, files), {"path": path, "markdown": TEXT}))
    parameters = {"path": TEXT, "title": TEXT, "stops": list_of(STOP) | {"minItems": 1}}
    about = "Write a page of HTML that explains something one stop at a time, each with a question."
    yield files.writer(own_tool("write_explanation", about, partial(_explanation, files), parameters))


async def _render(form: str, *arguments: Any) -> str:
    module = await importing(lambda: import_module("app.tools.pipelines.rendering"))
    return str(await asyncio.to_thread(getattr(module, form), *arguments))


async def _document(files: Files, invocation: Invocation, real: Path, markdown: str) -> Json:
    form = FORMATS.get(real.suffix.casefold())
    content = await _render(form, markdown) if form else f"{markdown.strip()}\n"
    return {"path": await files.save(invocation, real, content), "words": len(markdown.split())}


async def _explanation(files: Files, invocation: Invocation, real: Path, title: str, stops: list[Json]) -> Json:
    return {"path": await files.save(invocation, real, await _render("explanation", title, stops))}
