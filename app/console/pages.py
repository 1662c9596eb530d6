"""The console's one page and its assets. They hold no data: the scripts get it from the public API."""

from pathlib import Path
from string import Template

from fastapi import APIRouter
from fastapi.responses import HTMLResponse
from starlette.responses import Response
from starlette.routing import Mount
from starlette.staticfiles import StaticFiles
from starlette.types import Scope

from app.api.guard import CONSOLE_ASSETS
from app.console import markdown

FOLDER = Path(__file__).parent
POLICY = (
    "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; "
    "base-uri 'none'; form-action 'none'; frame-ancestors 'none'; "
    "require-trusted-types-for 'script'; trusted-types markdown"
)
# A browser that kept some modules from before an upgrade would mix them with the new ones.
HEADERS = {"Cache-Control": "no-cache", "X-Content-Type-Options": "nosniff"}


class Assets(StaticFiles):
    async def get_response(self, path: str, scope: Scope) -> Response:
        response = await super().get_response(path, scope)
        response.headers.update(HEADERS)
        return response


def _page() -> str:
    """It names every module, or a browser would find them one level of imports at a time."""
    modules = sorted(path.relative_to(FOLDER / "assets").as_posix() for path in FOLDER.glob("assets/*/*.js"))
    links = "\n    ".join(f'<link rel="modulepreload" href="console/{module}">' for module in modules)
    return Template((FOLDER / "page.html").read_text()).substitute(modules=links)


PAGE = _page()

router = APIRouter()
router.include_router(markdown.router)
assets = Mount(CONSOLE_ASSETS.rstrip("/"), Assets(directory=FOLDER / "assets"))


@router.get("/", include_in_schema=False)
@router.get("/decide", include_in_schema=False)
async def console() -> HTMLResponse:
    return HTMLResponse(PAGE, headers=HEADERS | {"Content-Security-Policy": POLICY, "Referrer-Policy": "same-origin"})
