"""Wires the application together."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from importlib.metadata import version

from fastapi import FastAPI
from starlette.middleware.cors import CORSMiddleware
from starlette.routing import Route

from app.api import approvals, chats, errors, health, runs, servers
from app.api.docs import add_docs
from app.api.guard import OPEN_PATHS, Guard, origins
from app.api.prefix import Prefix
from app.api.token import admin_token
from app.catalog.library import Library
from app.core.redaction import Redactor
from app.core.settings import Settings
from app.protocols import stream
from app.protocols.ag_ui import route as ag_ui
from app.runtime.runtime import Runtime


def create_app(settings: Settings | None = None, library: Library | None = None) -> FastAPI:
    settings = settings or Settings.load()
    library = library or Library(settings, Redactor())
    token = admin_token(settings).value
    library.redact.learn([token])

    @asynccontextmanager
    async def lifespan(app: FastAPI) -> AsyncIterator[None]:
        async with Runtime.open(settings, library) as app.state.runtime:
            yield

    app = FastAPI(
        title="Narthex",
        summary="A self-hosted agent gateway.",
        version=version("narthex"),
        lifespan=lifespan,
        docs_url=None,
        redoc_url=None,
        redirect_slashes=False,
        root_path_in_servers=False,
        servers=[{"url": "."}],
        exception_handlers=dict.fromkeys(errors.HANDLED, errors.handle),
    )
    routers = [module.router for module in (ag_ui, stream, runs, approvals, chats, servers, health)]
    for router in routers:
        app.include_router(router)
    add_docs(app)
    app.add_middleware(Guard, settings=settings, token=token)
    if allowed := origins(settings.cors_origins):
        # Outside the guard, so that a page may read a refusal, and because a preflight carries no token.
        app.add_middleware(CORSMiddleware, allow_origins=allowed, allow_methods=["*"], allow_headers=["*"])
    if prefix := settings.public_url and (settings.public_url.path or "").rstrip("/"):
        paths = [route.path for router in routers for route in router.routes if isinstance(route, Route)]
        app.add_middleware(Prefix, prefix=prefix, paths=[*paths, *OPEN_PATHS])
    return app
