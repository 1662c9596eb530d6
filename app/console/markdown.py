"""/api/markdown"""

import asyncio
from typing import Annotated

from fastapi import APIRouter
from pydantic import BaseModel, Field

from app.api.common import Page, page_example
from app.core.errors import TooLarge

router = APIRouter(tags=["console"])

MOST_TEXTS, MOST_CHARACTERS = 500, 200_000


class Texts(BaseModel, extra="forbid", json_schema_extra={"examples": [{"texts": ["It is **5**."]}]}):
    texts: Annotated[list[str], Field(max_length=MOST_TEXTS)]


class Block(BaseModel):
    line: int = Field(description="Where it starts in the text, counted from 0.")
    html: str = Field(description="One element.")


class Rendered(BaseModel):
    blocks: list[Block]


def _rendered(text: str) -> Rendered:
    from app.console.rendering import blocks_of  # a gateway with no console open doesn't hold its libraries

    return Rendered(blocks=[Block(line=line, html=html) for line, html in blocks_of(text)])


@router.post("/api/markdown", responses=page_example({"blocks": [{"line": 0, "html": "<p>It is 5.</p>\n"}]}))
async def render_markdown(body: Texts) -> Page[Rendered]:
    """Each text as HTML that is safe to put in a page, block by block. Up to 200,000 characters in all."""
    if sum(map(len, body.texts)) > MOST_CHARACTERS:
        raise TooLarge(f"texts: send up to {MOST_CHARACTERS} characters at a time.")
    return Page(items=await asyncio.to_thread(lambda: [_rendered(text) for text in body.texts]), next=None)
