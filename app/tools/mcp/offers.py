"""The pooled servers' prompts and resources. A prompt is named as a tool is, and a resource keeps its URI."""

import asyncio
import logging
import re
from collections import Counter
from collections.abc import Callable, Collection, Mapping
from typing import Literal, NamedTuple
from urllib.parse import unquote

from app.core.encoding import Json
from app.tools.mcp.names import name_for, prefixes_for
from app.tools.mcp.server import Server

logger = logging.getLogger(__name__)

Kind = Literal["prompts", "resources", "resourceTemplates"]
LIST_SECONDS = 10


class Offer(NamedTuple):
    server: str
    own_name: str
    sent: Json


class Offers:
    """The whole lists, which are not fetched until they are asked for."""

    def __init__(self, servers: Callable[[], Mapping[str, Server]]) -> None:
        self._servers = servers
        self._last: dict[Kind, dict[str, Offer]] = {}
        self._watchers: Counter[str] = Counter()
        self._sources: dict[str, str] = {}

    def forget(self) -> None:
        self._last = {}
        self.rewatch()

    async def watch(self, uris: Collection[str]) -> None:
        """Have the servers tell of changes to these resources, until as many calls of `unwatch`."""
        self._watchers.update(uris)
        for uri in uris:
            if offer := await self.resource(uri):
                self._sources[uri] = offer.server
        self.rewatch()

    def unwatch(self, uris: Collection[str]) -> None:
        self._watchers -= Counter(uris)
        self.rewatch()

    def rewatch(self) -> None:
        self._sources = {uri: server for uri, server in self._sources.items() if uri in self._watchers}
        for name, server in self._servers().items():
            if server.changes:
                server.changes.watch({uri for uri, source in self._sources.items() if source == name})

    async def fetch(self, kind: Kind) -> dict[str, Offer]:
        servers = self._servers()
        prefixes, offers = prefixes_for(servers), dict[str, Offer]()
        lists = await asyncio.gather(*(listed_by(server, kind) for server in servers.values()))
        for server, items in zip(servers, lists, strict=True):
            for sent in items:
                own = sent.get("uri") or sent.get("uriTemplate") or sent["name"]
                name = name_for(prefixes[server], own, prefixes.values()) if kind == "prompts" else own
                offers.setdefault(name, Offer(server, own, sent))
        self._last[kind] = offers
        return offers

    async def prompt(self, name: str) -> Offer | None:
        return self._last.get("prompts", {}).get(name) or (await self.fetch("prompts")).get(name)

    async def resource(self, uri: str) -> Offer | None:
        """From the server that lists it. A tool may link to one that is unlisted, so else from the nearest listed.

        Its `own_name` is what the rules see, so it is the same however the URI is spelt.
        """
        if known := self._last.get("resources", {}).get(uri):
            return known
        listed, templates = await asyncio.gather(self.fetch("resources"), self.fetch("resourceTemplates"))
        if uri in listed or not (plainest := _plainest(uri)):
            return listed.get(uri)
        if same := next((known for known in listed if _plainest(known).casefold() == plainest.casefold()), None):
            return listed[same]
        stems = [(template.partition("{")[0], offer) for template, offer in templates.items()]
        stems += [(f"{known.partition(':')[0]}:", offer) for known, offer in (listed | templates).items()]
        fitting = sorted((stem for stem in stems if uri.startswith(stem[0])), key=lambda stem: -len(stem[0]))
        return Offer(fitting[0][1].server, plainest, {}) if fitting else None


def _plainest(uri: str) -> str:
    """Empty for a URI that servers read in different ways."""
    decoded = unquote(re.split("[?#]", uri)[0])
    if not decoded.isprintable() or decoded != decoded.strip() or re.search(r"\\|[/:]\.\.?(/|$)", decoded):
        return ""
    head, path = re.findall(r"^([^:/]*:(?://[^/]*)?|)(.*)", decoded)[0]
    return str(head.lower() + re.sub("/+", "/", path).rstrip("/"))


async def listed_by(server: Server, kind: Kind) -> list[Json]:
    try:
        async with asyncio.timeout(LIST_SECONDS):
            return await server.connection.offers(kind) if server.connection else []
    except Exception as error:  # the other servers' lists are still good
        logger.warning("MCP server '%s' did not list its %s: %r", server.entry.name, kind, error)
        return []
