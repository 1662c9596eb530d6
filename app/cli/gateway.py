"""How a command reaches the gateway: the one that is running, or else one inside the command."""

import asyncio
import logging
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import AsyncExitStack, asynccontextmanager
from importlib import import_module
from typing import Any, TypeVar

import httpx2

from app.cli.environment import prepare
from app.cli.token import token_for
from app.core.errors import ConfigError, error_for
from app.core.settings import Settings
from app.db.lock import is_held

T = TypeVar("T")


class Gateway:
    def __init__(self, client: httpx2.AsyncClient, settings: Settings) -> None:
        self._client, self.settings = client, settings

    async def request(self, method: str, path: str, **options: Any) -> Any:
        """A refusal is raised as the error that it names."""
        try:
            response = await self._client.request(method, path, **options)
            body = response.json()
        except (httpx2.HTTPError, ValueError) as error:
            raise ConfigError(f"No gateway answers at {self._client.base_url}: {error!r}. Check NARTHEX_URL.") from None
        if not response.is_success:
            raise error_for(body.get("code", ""), body.get("detail", response.reason_phrase))
        return body


def with_a_gateway(work: Callable[[Gateway], Awaitable[T]]) -> T:
    async def run() -> T:
        async with _reached() as gateway:
            return await work(gateway)

    return asyncio.run(run())


@asynccontextmanager
async def _reached() -> AsyncIterator[Gateway]:
    given = Settings.load()  # before .env is read, which may not say where the token is sent
    settings, redact = prepare(logging.WARNING)
    async with AsyncExitStack() as stack:
        options: dict[str, Any] = {"base_url": str(given.url), "timeout": httpx2.Timeout(None, connect=10)}
        if "url" not in given.model_fields_set and not is_held(settings.database_path):
            library = import_module("app.catalog.library").Library(settings, redact, resumes=False)
            app = import_module("app.main").create_app(settings, library)
            await stack.enter_async_context(app.router.lifespan_context(app))
            options["transport"] = httpx2.ASGITransport(app, raise_app_exceptions=False)
        client = httpx2.AsyncClient(headers={"Authorization": f"Bearer {token_for(settings)}"}, **options)
        yield Gateway(await stack.enter_async_context(client), settings)


def printable(text: str) -> str:
    """So that no name or answer can send the terminal an order."""
    return "".join(letter if letter.isprintable() or letter == "\n" else " " for letter in text)
