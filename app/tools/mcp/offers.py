"""The pooled servers' prompts and resources. A prompt is named as a tool is, and a resource keeps its URI."""

import asyncio
import logging
from collections import Counter
from collections.abc import Callable, Collection, Mapping
from typing import Literal, NamedTuple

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
    """Nothing is listed until a client asks."""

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
        lists = await asyncio.gather(*(_listed(server, kind) for server in servers.values()))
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
        """From the server that lists it. A tool may link to one that is unlisted, so else from the nearest listed."""
        if known := self._last.get("resources", {}).get(uri):
            return known
        listed, templates = await asyncio.gather(self.fetch("resources"), self.fetch("resourceTemplates"))
        stems = [(template.partition("{")[0], offer) for template, offer in templates.items()]
        stems += [(f"{known.partition(':')[0]}:", offer) for known, offer in (listed | templates).items()]
        fitting = sorted((stem for stem in stems if uri.startswith(stem[0])), key=lambda stem: -len(stem[0]))
        return listed.get(uri) or (Offer(fitting[0][1].server, uri, {}) if fitting else None)


async def _listed(server: Server, kind: Kind) -> list[Json]:
    try:
        async with asyncio.timeout(LIST_SECONDS):
            return await server.connection.offers(kind) if server.connection else []
    except Exception as error:  # the other servers' lists are still good
        logger.warning("MCP server '%s' did not list its %s: %r", server.entry.name, kind, error)
        return []
