"""How a command reaches the gateway: the one that is running, or else one inside the command."""

import asyncio
import logging
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator
from contextlib import AsyncExitStack, asynccontextmanager, contextmanager
from importlib import import_module
from pathlib import Path
from typing import IO, Any, TypeVar

import httpx2

from app.cli.environment import prepare
from app.cli.token import WHERE, token_for
from app.core.errors import ConfigError, Overloaded, TooLarge, Unauthorized, Unavailable, error_for
from app.core.settings import Settings

T = TypeVar("T")

QUIET_SECONDS = 60  # a stream has a heartbeat, so one that is silent for this long is dead


class Unreachable(Unavailable):
    """Nothing answers, or what answers is not a gateway."""


class Gateway:
    """A refusal is raised as the error that it names."""

    def __init__(self, client: httpx2.AsyncClient, settings: Settings) -> None:
        self._client, self.settings = client, settings

    def sign_in(self) -> None:
        self._client.headers["Authorization"] = f"Bearer {token_for(self.settings)}"

    async def request(self, method: str, path: str, **options: Any) -> Any:
        with self._reaching():
            response = await self._client.request(method, path, **options)
        return self._body(response)

    async def items(self, path: str) -> list[Any]:
        """Of every page of a list."""
        page = await self.request("GET", path)
        items = list(page["items"])
        while page["next"]:
            page = await self.request("GET", path, params={"cursor": page["next"]})
            items += page["items"]
        return items

    async def download(self, path: str, file: IO[bytes]) -> None:
        with self._reaching():
            async with self._client.stream("GET", path) as response:
                if not response.is_success:
                    await response.aread()
                    self._body(response)
                async for piece in response.aiter_bytes():
                    file.write(piece)

    @asynccontextmanager
    async def events(self, method: str, path: str, **options: Any) -> AsyncIterator[httpx2.EventSource]:
        timeout = httpx2.Timeout(QUIET_SECONDS, connect=10)
        with self._reaching():
            async with self._client.sse(path, method=method, timeout=timeout, max_event_size=None, **options) as source:
                if not source.response.headers.get("content-type", "").startswith("text/event-stream"):
                    await source.response.aread()
                    self._body(source.response)
                    raise self.unreachable("something else answered")
                yield source

    @contextmanager
    def _reaching(self) -> Iterator[None]:
        try:
            yield
        except httpx2.HTTPError as error:
            raise self.unreachable(str(error) or type(error).__name__) from None

    def _body(self, response: httpx2.Response) -> dict[str, Any]:
        try:
            body = response.json()
        except ValueError:
            body = None
        if isinstance(body, dict) and response.is_success:
            return body
        refusal, status = body if isinstance(body, dict) else {}, f"{response.status_code} {response.reason_phrase}"
        if response.status_code == 429 and (wait := response.headers.get("retry-after", "")).isdecimal():
            raise Overloaded(refusal.get("detail", status), int(wait))
        if response.status_code == 401:
            raise Unauthorized(f"The gateway refused the token. {WHERE}")
        if "code" in refusal:
            raise error_for(refusal["code"], refusal.get("detail", status))
        if response.status_code == 413:
            raise TooLarge("The request is too large for the proxy in front of the gateway.")
        raise self.unreachable(f"something else answered {status}")

    def unreachable(self, cause: str) -> Unreachable:
        hint = "Start `narthex serve`, or set NARTHEX_URL"
        return Unreachable(f"No gateway answers at {self._client.base_url} ({cause.rstrip('.')}). {hint}.")


def client_for(given: Settings, patience: float | None = None, **options: Any) -> httpx2.AsyncClient:
    return httpx2.AsyncClient(
        base_url=str(given.url),
        timeout=httpx2.Timeout(patience, connect=10),
        verify=given.url.scheme == "https",  # loading certificates is a tenth of the start, and http needs none
        trust_env=given.url.host not in ("127.0.0.1", "localhost", "[::1]"),  # or a proxy would be sent the token
        **options,
    )


def with_a_gateway(work: Callable[[Gateway], Awaitable[T]], *, existing: bool = False) -> T:
    """Work that is for an `existing` one would seem to succeed on the empty one that the wrong folder gives."""

    async def run() -> T:
        async with _reached(existing) as gateway:
            return await work(gateway)

    return asyncio.run(run())


@asynccontextmanager
async def _reached(existing: bool) -> AsyncIterator[Gateway]:
    given = Settings.load()  # before .env is read, which may not say where the token is sent
    settings, redact = prepare(logging.WARNING)
    async with AsyncExitStack() as stack:
        transport = None
        here, place = "url" not in given.model_fields_set and not settings.temporal_address, settings.database
        if here and existing and isinstance(place, Path) and not place.exists():
            raise ConfigError(f"There is no {place}. Set NARTHEX_DATA_DIR or NARTHEX_URL.")
        if here and not import_module("app.db.database").backend_for(place).is_held(place):
            library = import_module("app.catalog.library").Library(settings, redact, resumes=False)
            app = import_module("app.main").create_app(settings, library)
            await stack.enter_async_context(app.router.lifespan_context(app))
            transport = httpx2.ASGITransport(app, raise_app_exceptions=False)
        gateway = Gateway(await stack.enter_async_context(client_for(given, transport=transport)), settings)
        gateway.sign_in()
        yield gateway
