"""The tools that fetch a page and search the web."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from importlib import import_module
from typing import Annotated, Any, Literal

import httpx2
from pydantic import AfterValidator, HttpUrl
from pydantic_ai import BinaryContent, ModelRetry, ToolFailed

from app.core.encoding import Json
from app.core.globs import matches
from app.core.loading import importing
from app.core.messages import Message
from app.core.outputs import readable
from app.core.run import Run
from app.core.spec import Spec, Texts
from app.tools.own import TEXT, own_tool
from app.tools.tool import CallLost, Invocation, Tool

SECONDS = 30
LARGEST = 10 * 2**20
RESULTS = 8


def _only_hosts(hosts: list[str]) -> list[str]:
    for host in hosts:
        if re.search(r"/|^[^:]*:\d+$", host):
            raise ValueError(f"'{host}' must be only a host's name, with no scheme, port or path")
    return [host.lower() for host in hosts]


class WebSpec(Spec):
    hosts: Annotated[Texts, AfterValidator(_only_hosts)] = []
    search: Literal["provider"] | HttpUrl | None = None


@dataclass
class Web:
    spec: WebSpec

    @property
    def tools(self) -> Iterator[Tool]:
        about = "Fetch a page, an image or a PDF from the web. HTML comes as Markdown."
        yield own_tool("fetch", about, self._fetch, {"url": TEXT}, capabilities=("web",), narrow=self._narrow)
        if self.spec.search:
            search = own_tool(
                "web_search", "Search the web.", self._search, {"query": TEXT}, capabilities=("web",), read_only=True
            )
            yield replace(search, invoke=None) if self.spec.search == "provider" else search

    async def _narrow(self, tool: Tool, run: Run, arguments: Json) -> Tool:
        """A URL can carry data out, so it is only a read if a person has named its host."""
        host = _host_of(arguments["url"])
        return replace(tool, read_only=matches([host], self.spec.hosts) or is_named(host, run.chat))

    async def _fetch(self, invocation: Invocation, url: str) -> Any:
        host, module = _host_of(url), await importing(lambda: import_module("pydantic_ai.common_tools.web_fetch"))
        # A redirect could take the URL's data anywhere, so another host needs a call of its own.
        private, bare = host in self.spec.hosts, host.removeprefix("www.")
        fetch = module.WebFetchLocalTool(
            max_content_length=None,
            allow_local_urls=private,
            timeout=SECONDS,
            max_download_bytes=LARGEST,
            allowed_domains=[host] if private else [bare, f"www.{bare}"],
        )
        await invocation.run.commit()
        try:
            page = await fetch(url)
        except ModelRetry as error:
            if isinstance(error.__cause__, httpx2.TransportError) and invocation.repeatable:
                raise CallLost(error.message) from None
            raise ToolFailed(error.message) from None
        if isinstance(page, BinaryContent):
            return readable(page.data, page.media_type)
        return page["content"]

    async def _search(self, _invocation: Invocation, query: str) -> str:
        url = f"{str(self.spec.search).rstrip('/').removesuffix('/search')}/search"
        try:
            async with await importing(lambda: httpx2.AsyncClient(timeout=SECONDS)) as client:
                response = await client.get(url, params={"q": query, "format": "json"})
        except httpx2.TransportError as error:
            raise CallLost(f"SearXNG could not be reached: {error}") from None
        if response.status_code == 403:
            raise ToolFailed("SearXNG refused. Its operator must add json to search.formats in settings.yml.")
        if not response.is_success:
            raise CallLost(f"SearXNG answered {response.status_code}")
        if "json" not in response.headers.get("content-type", ""):
            raise ToolFailed("The answer is not SearXNG's JSON. Its operator must check web.search in narthex.yaml.")
        found = response.json()["results"][:RESULTS]
        pages = ["\n".join(page.get(key) or "" for key in ("title", "url", "content")) for page in found]
        return "\n\n".join(pages) or "Nothing was found."


def _host_of(url: str) -> str:
    try:
        parsed = httpx2.URL(url)
    except httpx2.InvalidURL:
        parsed = httpx2.URL()
    if parsed.scheme not in ("http", "https") or not parsed.host or parsed.userinfo or re.search(r"[\\\s]", url):
        raise ToolFailed("Give an http or https URL, with no password, space or backslash.")
    return parsed.host


def is_named(host: str, chat: Sequence[Message]) -> bool:
    """In a user's own words, as a host. `notes.md` and `setup.py` could be hosts too, so a bare one needs more."""
    bare = re.escape(host.removeprefix("www."))
    plainly = r"|(?<![\w.@/-])" * host.endswith((".com", ".org", ".net", ".edu", ".gov", ".io", ".dev"))
    named = re.compile(rf"(?:https?://(?:www\.)?|(?<![\w.-])www\.{plainly}){bare}(?![\w@-]|\.\w)", re.IGNORECASE)
    texts = (item for message in chat if message.role == "user" for item in message.content if isinstance(item, str))
    return any(named.search(text) for text in texts if not text.startswith("<file "))
