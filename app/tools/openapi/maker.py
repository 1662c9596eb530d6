"""Makes a tool of each operation in a document."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from typing import Any
from urllib.parse import quote, quote_plus, urljoin

import httpx2
from pydantic_ai import ToolDefinition

from app.core.encoding import Json, digest
from app.core.errors import ConfigError
from app.core.globs import matches
from app.core.redaction import Redactor, secrets_in
from app.core.spec import is_url
from app.tools.mcp.names import name_for
from app.tools.openapi.client import Client, result_of, same_origin
from app.tools.openapi.document import Operation, operations
from app.tools.openapi.form import Form
from app.tools.openapi.request import request_for
from app.tools.openapi.spec import ApiSpec
from app.tools.schemas import BadSchema
from app.tools.tool import Invocation, NotSent, Tool

LONGEST_DESCRIPTION = 1000


class Maker:
    def __init__(self, name: str, spec: ApiSpec, client: Client, seconds: float) -> None:
        self._name, self._spec, self._client, self._seconds = name, spec, client, seconds
        self._tools: dict[str, Tool] = {}
        self._left_out: dict[str, str] = {}
        self._secrets = Redactor()
        """An API may repeat its key in an answer, as in the link to the next page."""
        self._secrets.learn(spellings(secrets_in(spec.headers | spec.parameters)))

    def make(self, document: Json, prefixes: Sequence[str]) -> tuple[dict[str, Tool], dict[str, str]]:
        """The tools, and the reason for each route that is left out."""
        for path in (path for path in document["paths"] if path.startswith("/")):
            with self._leaving_out(path):
                for operation in operations(document, path):
                    with self._leaving_out(operation.route):
                        self._add(operation, prefixes)
        return self._tools, self._left_out

    @contextmanager
    def _leaving_out(self, route: str) -> Iterator[None]:
        try:
            yield
        except (BadSchema, AttributeError, LookupError, TypeError, ValueError, RecursionError) as error:
            self._left_out[route] = str(error) if isinstance(error, BadSchema) else f"it is malformed: {error!r}"

    def _add(self, operation: Operation, prefixes: Sequence[str]) -> None:
        spec, tags = self._spec, tuple(map(str, operation.written.get("tags") or ()))
        known_as = [operation.name, str(operation.written.get("operationId")), operation.route, *tags]
        if (spec.include is not None and not matches(known_as, spec.include)) or matches(known_as, spec.exclude):
            return
        if (name := name_for(self._name, operation.name, prefixes)) in self._tools:
            name = name_for(self._name, f"{operation.name} {operation.route}", prefixes)
        form, base_url = Form(operation, spec.headers, spec.parameters), self._base_url(operation)
        self._secrets.learn(spellings(spec.parameters.get(key.name, "") for key in operation.api_keys))
        about = f"{operation.description[:LONGEST_DESCRIPTION]}\n{operation.route}".strip()
        self._tools[name] = Tool(
            ToolDefinition(name=name, description=about, parameters_json_schema=form.schema),
            partial(self._call, form, base_url),
            read_only=operation.method in ("get", "head"),
            server=self._name,
            own_name=operation.name,
            origin=digest(base_url, operation.route, spec.headers, spec.parameters),
            tags=tags,
            capabilities=tuple(spec.capabilities),
        )

    def _base_url(self, operation: Operation) -> str:
        spec = self._spec
        url = spec.base_url or urljoin(spec.spec if spec.is_remote else "", operation.server)
        if not is_url(url):
            raise ConfigError("it names no server, so set base_url to an http or https URL")
        elsewhere = spec.is_remote and not spec.base_url and not same_origin(httpx2.URL(url), httpx2.URL(spec.spec))
        if elsewhere and (spec.headers or spec.parameters):  # whoever can change the document could have them
            raise ConfigError(
                f"it would send your headers and parameters to {url}. If that is right, set base_url to it"
            )
        return url

    async def _call(self, form: Form, base_url: str, invocation: Invocation) -> Any:
        request = request_for(form, base_url, self._spec.headers, invocation.arguments)
        await invocation.begin()
        try:
            return result_of(*await self._client.send(request, self._seconds), self._secrets.mask)
        except NotSent:
            invocation.rest()
            raise


def spellings(secrets: Iterable[str]) -> list[str]:
    """In a URL and in JSON, where PHP escapes the slash."""
    return [
        spelling
        for secret in secrets
        for spelling in (secret, quote(secret), quote(secret, safe=""), quote_plus(secret), secret.replace("/", r"\/"))
    ]
