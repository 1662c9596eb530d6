"""Swagger UI, from our own process. Every address in it is relative, so it works under any path prefix."""

from pathlib import Path

from fastapi import APIRouter, FastAPI
from fastapi.responses import HTMLResponse
from starlette.staticfiles import StaticFiles

from app.api.guard import DOCS_ASSETS

router = APIRouter(include_in_schema=False)

POLICY = "default-src 'self'; img-src 'self' data:; style-src 'self' 'unsafe-inline'; frame-ancestors 'none'"
PAGE = (Path(__file__).parent / "assets" / "docs.html").read_text()


@router.get("/docs")
async def docs() -> HTMLResponse:
    return HTMLResponse(PAGE, headers={"Content-Security-Policy": POLICY})


def add_docs(app: FastAPI) -> None:
    app.include_router(router)
    app.mount(DOCS_ASSETS.rstrip("/"), StaticFiles(packages=[("app.api", "assets"), ("fastapi_offline", "static")]))
    generate = app.openapi

    def with_token() -> dict[str, object]:
        """The guard checks the token and the handlers shape the errors, so FastAPI knows of neither."""
        schema = generate()
        schema["security"] = [{"token": []}]
        schema["components"]["securitySchemes"] = {"token": {"type": "http", "scheme": "bearer"}}
        fields = {name: {"type": "string"} for name in ("code", "detail")}
        schema["components"]["schemas"]["HTTPValidationError"] = {
            "title": "Error",
            "type": "object",
            "properties": fields,
        }
        return schema

    app.openapi = with_token  # type: ignore[method-assign]
