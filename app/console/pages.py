"""The page on which a person decides a request. It holds no data: its script uses the API, with their token."""

from pathlib import Path

from fastapi import APIRouter
from fastapi.responses import HTMLResponse
from starlette.routing import Mount
from starlette.staticfiles import StaticFiles

from app.api.guard import CONSOLE_ASSETS

FOLDER = Path(__file__).parent
POLICY = "default-src 'self'; img-src data:; base-uri 'none'; form-action 'none'; frame-ancestors 'none'"
DECIDE = (FOLDER / "decide.html").read_text()

router = APIRouter(include_in_schema=False)
assets = Mount(CONSOLE_ASSETS.rstrip("/"), StaticFiles(directory=FOLDER / "assets"))


@router.get("/decide")
async def decide() -> HTMLResponse:
    return HTMLResponse(DECIDE, headers={"Content-Security-Policy": POLICY, "Referrer-Policy": "same-origin"})
