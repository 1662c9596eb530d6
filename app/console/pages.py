"""The console's one page and its assets. They hold no data: the scripts get it from the public API."""

import re
from hashlib import sha256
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
HEADERS = {"Cache-Control": "no-cache", "X-Content-Type-Options": "nosniff"}
FOR_GOOD = {"Cache-Control": "max-age=31536000, immutable"}
VERSION = sha256(b"".join(path.read_bytes() for path in sorted(FOLDER.glob("assets/**/*.*")))).hexdigest()[:12]


class Assets(StaticFiles):
    """Under a hash of them all, so that a browser asks for each once and never mixes two releases."""

    async def get_response(self, path: str, scope: Scope) -> Response:
        # While replicas are upgraded, one may be asked for another's version. It gives its own, but not to be kept.
        version, _, rest = Path(path).as_posix().partition("/")
        response = await super().get_response(rest if re.fullmatch("[0-9a-f]{12}", version) else path, scope)
        response.headers.update(HEADERS | FOR_GOOD if version == VERSION else HEADERS)
        return response


def _page() -> str:
    """It names every module, or a browser would find them one level of imports at a time."""
    modules = sorted(path.relative_to(FOLDER / "assets").as_posix() for path in FOLDER.glob("assets/*/*.js"))
    links = "\n    ".join(f'<link rel="modulepreload" href="console/{VERSION}/{module}">' for module in modules)
    return Template((FOLDER / "page.html").read_text()).substitute(assets=f"console/{VERSION}", modules=links)


PAGE = _page()

router = APIRouter()
router.include_router(markdown.router)
assets = Mount(CONSOLE_ASSETS.rstrip("/"), Assets(directory=FOLDER / "assets"))


@router.get("/", include_in_schema=False)
@router.get("/decide", include_in_schema=False)
async def console() -> HTMLResponse:
    return HTMLResponse(PAGE, headers=HEADERS | {"Content-Security-Policy": POLICY, "Referrer-Policy": "same-origin"})
