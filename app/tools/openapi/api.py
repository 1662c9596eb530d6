"""One configured API: its document, fetched in the background, and its operations as tools."""

import asyncio
import logging
import re
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any
from urllib.parse import urljoin

import httpx2
from pydantic_ai import ToolDefinition

from app.core.encoding import digest
from app.core.loading import importing
from app.core.redaction import Redactor, secrets_in
from app.core.settings import Settings
from app.db.cache import Cache
from app.tools.mcp.config import expand
from app.tools.mcp.names import name_for
from app.tools.mcp.pool import PATIENCE_SECONDS
from app.tools.openapi.client import Client, result_of, same_origin
from app.tools.openapi.document import Operation, operations, parse
from app.tools.openapi.form import Form
from app.tools.openapi.request import request_for
from app.tools.openapi.spec import ApiSpec
from app.tools.rules import matches
from app.tools.schemas import BadSchema
from app.tools.tool import OWN_PREFIX, Hitch, Invocation, NotSent, Tool

logger = logging.getLogger(__name__)

URL = re.compile("https?://")
LONGEST_DESCRIPTION = 1000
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
                self._redact.learn([*secrets_in(spec.headers), *spec.parameters.values()])
                made = await asyncio.to_thread(self._make, spec, await self._read(spec), [*servers, *apis])
                return self._settle(*made, None)
            except Hitch as error:
                self._settle({}, {}, f"{written.spec}: {error}")
            except (OSError, ValueError, BadSchema, httpx2.InvalidURL) as error:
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

    async def _read(self, spec: ApiSpec) -> bytes:
        if not URL.match(spec.spec):
            return await asyncio.to_thread(
                lambda: (self._settings.config_dir / Path(spec.spec).expanduser()).read_bytes()
            )
        assert self._client
        key, ours = digest("openapi", spec.spec), same_origin(httpx2.URL(spec.spec), httpx2.URL(spec.base_url or ""))
        request = httpx2.Request("GET", spec.spec, headers=spec.headers if ours else None)
        try:
            response, data = await self._client.send(request, self._settings.connect_seconds, anywhere=not ours)
            if not response.is_success:
                advice = " Set base_url, and its headers are sent." * (response.status_code in (401, 403) and not ours)
                raise NotSent(f"it answered HTTP {response.status_code}.{advice}")
        except Hitch:
            if not (stored := await self._cache.get([key])):
                raise
            return stored[key]
        await self._cache.put({key: data})
        return data

    def _make(self, spec: ApiSpec, data: bytes, prefixes: Sequence[str]) -> tuple[dict[str, Tool], dict[str, str]]:
        tools, left_out = dict[str, Tool](), {}
        for operation in operations(parse(data)):
            try:
                tags = tuple(map(str, operation.written.get("tags") or ()))
                known_as = [operation.name, str(operation.written.get("operationId")), operation.route, *tags]
                if (spec.include is None or matches(known_as, spec.include)) and not matches(known_as, spec.exclude):
                    if (name := name_for(self.name, operation.name, prefixes)) in tools:
                        name = name_for(self.name, f"{operation.name} {operation.route}", prefixes)
                    tools[name] = self._tool(spec, operation, name, tags)
            except _NoAddress:
                raise
            except (BadSchema, AttributeError, LookupError, TypeError, ValueError, RecursionError) as error:
                left_out[operation.route] = (
                    str(error) if isinstance(error, BadSchema) else f"it is malformed: {error!r}"
                )
        return tools, left_out

    def _tool(self, spec: ApiSpec, operation: Operation, name: str, tags: tuple[str, ...]) -> Tool:
        form, base_url = Form(operation, spec.headers, spec.parameters), _base_url(spec, operation)
        about = f"{operation.description[:LONGEST_DESCRIPTION]}\n{operation.route}".strip()
        return Tool(
            ToolDefinition(name=name, description=about, parameters_json_schema=form.schema),
            partial(self._call, spec, form, base_url),
            read_only=operation.method in ("get", "head"),
            server=self.name,
            own_name=operation.name,
            origin=digest(base_url, operation.route, spec.headers, spec.parameters),
            tags=tags,
            capabilities=tuple(spec.capabilities),
        )

    async def _call(self, spec: ApiSpec, form: Form, base_url: str, invocation: Invocation) -> Any:
        assert self._client
        request = request_for(form, base_url, spec.headers, invocation.arguments)
        await invocation.begin()
        try:
            return result_of(*await self._client.send(request, spec.timeout_seconds or self._settings.tool_seconds))
        except NotSent:
            invocation.rest()
            raise

    def stop(self) -> None:
        if self._loading:
            self._loading.cancel()

    async def close(self) -> None:
        self.stop()
        if self._client:
            await self._client.close()


class _NoAddress(ValueError):
    pass


def _base_url(spec: ApiSpec, operation: Operation) -> str:
    remote = bool(URL.match(spec.spec))
    url = spec.base_url or urljoin(spec.spec if remote else "", operation.server)
    if not URL.match(url):
        raise _NoAddress("it names no server, so set base_url to an http or https URL")
    elsewhere = remote and not spec.base_url and not same_origin(httpx2.URL(url), httpx2.URL(spec.spec))
    if elsewhere and (spec.headers or spec.parameters):  # whoever can change the document could have them
        raise _NoAddress(f"it would send your headers and parameters to {url}. If that is right, set base_url to it")
    return url
