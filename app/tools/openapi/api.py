"""One configured API: its document, read in the background, and the tools that it gave."""

import asyncio
import logging
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from pathlib import Path

import httpx2

from app.core.encoding import Json, digest
from app.core.loading import importing
from app.core.redaction import Redactor, secrets_in
from app.core.settings import Settings
from app.db.cache import Cache
from app.tools.mcp.config import expand
from app.tools.mcp.pool import PATIENCE_SECONDS
from app.tools.openapi.client import Client, same_origin
from app.tools.openapi.document import parse
from app.tools.openapi.maker import Maker, spellings
from app.tools.openapi.spec import ApiSpec
from app.tools.tool import OWN_PREFIX, Hitch, NotSent, Tool

logger = logging.getLogger(__name__)

LONGEST_BACKOFF = 60


class Api:
    def __init__(
        self, name: str, settings: Settings, redact: Redactor, cache: Cache, on_change: Callable[[], None]
    ) -> None:
        self.name, self._settings, self._redact, self._cache, self._on_change = name, settings, redact, cache, on_change
        self.tools: Mapping[str, Tool] = {}
        self.left_out: dict[str, str] = {}
        self.error: str | None = None
        self.tried = asyncio.Event()
        self._patient_until = 0.0
        self._spec: ApiSpec | None = None
        self._client: Client | None = None
        self._loading: asyncio.Task[None] | None = None

    def load(self, spec: ApiSpec, servers: Sequence[str], apis: Sequence[str]) -> None:
        """Read the document again. If the entry is the same, its tools stay meanwhile."""
        self.stop()
        self.tools, self._spec = self.tools if spec == self._spec else {}, spec
        self.tried.clear()
        self._patient_until = asyncio.get_running_loop().time() + PATIENCE_SECONDS
        self._loading = asyncio.create_task(self._keep_trying(spec, servers, apis))

    async def ready(self, *, needed: bool) -> None:
        with suppress(TimeoutError):
            if needed and not self.tools and self._loading:
                await asyncio.wait([self._loading], timeout=self._settings.connect_seconds)
            elif not self.tried.is_set():
                async with asyncio.timeout_at(self._patient_until):
                    await self.tried.wait()

    async def _keep_trying(self, written: ApiSpec, servers: Sequence[str], apis: Sequence[str]) -> None:
        self._client, backoff = self._client or await importing(Client), 1
        while True:
            try:
                if self.name in (*servers, OWN_PREFIX):
                    raise ValueError("its name is taken by an MCP server or by the gateway. Give it another")
                spec = ApiSpec.model_validate(expand(written.model_dump(), self._settings.environment))
                self._redact.learn(spellings([*secrets_in(spec.headers), *spec.parameters.values()]))
                maker = Maker(self.name, spec, self._client, spec.timeout_seconds or self._settings.tool_seconds)
                made = await asyncio.to_thread(maker.make, await self._read(spec, self._client), [*servers, *apis])
                return self._settle(*made, None)
            except Hitch as error:
                self._settle({}, {}, f"{written.spec}: {error}")
            except Exception as error:
                return self._settle({}, {}, f"{written.spec}: {getattr(error, 'strerror', None) or error}")
            await asyncio.sleep(backoff := min(backoff * 2, LONGEST_BACKOFF))

    def _settle(self, tools: dict[str, Tool], left_out: dict[str, str], error: str | None) -> None:
        if (error := error and self._redact(error)) not in (None, self.error):
            logger.warning("The API '%s' can't be used: %s", self.name, error)
        changed = bool(tools or self.tools)
        self.tools, self.left_out, self.error = tools, left_out, error
        if changed:
            self._on_change()
        self.tried.set()

    async def _read(self, spec: ApiSpec, client: Client) -> Json:
        if not spec.is_remote:
            folder = self._settings.config_dir
            return await asyncio.to_thread(lambda: parse((folder / Path(spec.spec).expanduser()).read_bytes()))
        key = digest("openapi", spec.spec)
        try:
            document = await asyncio.to_thread(parse, data := await self._fetch(spec, client))
        except (Hitch, ValueError) as error:  # such as a page that says that the site is down
            if not (stored := await self._cache.get([key])):
                raise NotSent(error) from None
            return await asyncio.to_thread(parse, stored[key])
        await self._cache.put({key: data})
        return document

    async def _fetch(self, spec: ApiSpec, client: Client) -> bytes:
        ours = same_origin(httpx2.URL(spec.spec), httpx2.URL(spec.base_url or ""))
        request = httpx2.Request("GET", spec.spec, headers=spec.headers if ours else None)
        response, data = await client.send(request, self._settings.connect_seconds, anywhere=not ours)
        if not response.is_success:
            advice = " Set base_url, and its headers are sent." * (response.status_code in (401, 403) and not ours)
            raise NotSent(f"it answered HTTP {response.status_code}.{advice}")
        return data

    def stop(self) -> None:
        if self._loading:
            self._loading.cancel()

    async def close(self) -> None:
        self.stop()
        if self._client:
            await self._client.close()
