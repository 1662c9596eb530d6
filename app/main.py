"""Wires the application together."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from importlib.metadata import version

from fastapi import FastAPI
from starlette.middleware.cors import CORSMiddleware
from starlette.routing import Route, WebSocketRoute

from app.api import (
    agents,
    approvals,
    audit,
    changes,
    chats,
    credentials,
    data,
    documents,
    errors,
    graph,
    health,
    keys,
    learning,
    memories,
    metrics,
    runs,
    schedules,
    servers,
    session,
    speech,
    usage,
)
from app.api.common import Identified
from app.api.docs import add_docs
from app.api.door import Door
from app.api.guard import AGENT_CARDS, OPEN_FOLDERS, OPEN_PATHS, Guard, origins
from app.api.prefix import Prefix
from app.catalog.library import Library
from app.console import pages
from app.core.identity import Identity
from app.core.redaction import Redactor
from app.core.settings import Settings
from app.protocols import stream
from app.protocols.ag_ui import route as ag_ui
from app.protocols.lazy import Lazy
from app.protocols.openai import route as openai
from app.runtime.runtime import Runtime
from app.team.secret import admin_token

LAZY_PATHS = {
    "acp": ("/acp", "/acp/"),
    "a2a": ("/a2a", "/a2a/{operation:path}", AGENT_CARDS[0]),
    "mcp": ("/mcp", "/mcp/"),
    "vercel": ("/api/chat", "/api/chat/{id:path}/stream"),
}
UNTRACED = ("/health", "/ready", "/metrics", "/api/changes")
EXPOSED = ["Acp-Connection-Id", "Mcp-Session-Id", "Retry-After", "X-Request-Id", "X-Should-Retry"]


def create_app(
    settings: Settings | None = None, library: Library | None = None, *, only_works: bool = False
) -> FastAPI:
    """One that `only_works` has just the routes that say how it is doing."""
    settings = settings or Settings.load()
    library = library or Library(settings, Redactor())
    token = admin_token(settings).value
    library.redact.learn([token])

    lazy = {name: Lazy(f"app.protocols.{name}.route") for name in LAZY_PATHS}

    async def drain() -> None:
        """The runs go first, so that each stream can still tell its client."""
        await app.state.runtime.drain()
        await asyncio.gather(*(protocol.close() for protocol in lazy.values()))

    @asynccontextmanager
    async def lifespan(app: FastAPI) -> AsyncIterator[None]:
        async with Runtime.open(settings, library) as runtime:
            app.state.runtime, app.state.drain, app.state.door = runtime, drain, Door(runtime, token)
            for webhook in await runtime.webhooks.pending() if library.resumes else ():
                lazy["a2a"].start(Identified(runtime, Identity(webhook.owner, "agent")))
            try:
                yield
            finally:
                await drain()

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
        telemetry={"operation_spans": False, "exclude": lambda scope: scope["path"].endswith(UNTRACED)},
        exception_handlers=dict.fromkeys(errors.HANDLED, errors.handle),
    )
    modules = (
        ag_ui,
        stream,
        openai,
        runs,
        approvals,
        chats,
        changes,
        documents,
        speech,
        memories,
        graph,
        learning,
        agents,
        servers,
        session,
        keys,
        credentials,
        usage,
        schedules,
        audit,
        data,
        metrics,
        health,
        pages,
    )
    routers = [module.router for module in modules]
    for router in routers:
        app.include_router(router)
    app.router.routes += [Route(path, lazy[name]) for name, paths in LAZY_PATHS.items() for path in paths]
    app.router.routes += [WebSocketRoute(path, lazy["acp"]) for path in LAZY_PATHS["acp"]]
    app.router.routes.append(pages.assets)
    add_docs(app)
    if only_works:
        app.router.routes[:] = [*health.router.routes, *metrics.router.routes]
    app.add_middleware(Guard, settings=settings)
    if allowed := origins(settings.cors_origins):
        # Outside the guard, so that a page may read a refusal, and because a preflight carries no token.
        app.add_middleware(
            CORSMiddleware, allow_origins=allowed, allow_methods=["*"], allow_headers=["*"], expose_headers=EXPOSED
        )
    if prefix := settings.public_url and (settings.public_url.path or "").rstrip("/"):
        paths = [route.path for router in routers for route in router.routes if isinstance(route, Route)]
        paths += [*OPEN_PATHS, *OPEN_FOLDERS, *(path for paths in LAZY_PATHS.values() for path in paths)]
        app.add_middleware(Prefix, prefix=prefix, paths=paths)
    return app
