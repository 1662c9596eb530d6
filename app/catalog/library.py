"""The operator's files as they now stand: the catalog, the rules and the MCP servers."""

import asyncio
import logging
import time
from collections.abc import AsyncIterator, Mapping
from contextlib import asynccontextmanager

from cachetools import LRUCache

from app.agents.models import Choice, Models
from app.agents.step import Services
from app.catalog.catalog import Catalog
from app.catalog.loader import read_config
from app.catalog.specs import Config
from app.core.encoding import Json
from app.core.errors import ConfigError, NoModel
from app.core.loading import freeze, importing
from app.core.redaction import Redactor, secrets_in
from app.core.settings import Settings
from app.tools.mcp.config import Entry, entry_for, read_servers
from app.tools.mcp.pool import Pool

logger = logging.getLogger(__name__)


class Library:
    catalog: Catalog
    read_at: float

    def __init__(
        self,
        settings: Settings,
        redact: Redactor,
        model: Choice | None = None,
        servers: Mapping[str, Json] | None = None,
    ) -> None:
        """`model` replaces the configured one, and `servers` join those of `mcp.json`."""
        self._settings, self._extra_servers, self.redact = settings, servers or {}, redact
        redact.learn(secrets_in(settings.environment))
        self.models = Models(model or settings.default_model, settings.fallback_models, redact)
        self.pool = Pool(settings, redact, self.models.sample)
        self.services = Services(settings, self.models, self.pool, redact)
        self._older: LRUCache[str, Catalog] = LRUCache(16)
        self._reloading = asyncio.Lock()

    @asynccontextmanager
    async def open(self) -> AsyncIterator["Library"]:
        await self.reload()
        warming = asyncio.create_task(self._warm_up())
        try:
            yield self
        finally:
            warming.cancel()
            await self.pool.close()
            await self.models.clients.aclose()

    async def _warm_up(self) -> None:
        try:
            await self.models.get()
        except NoModel as error:
            logger.warning("%s", error)
        await importing(freeze)

    async def reload(self) -> dict[str, list[str]]:
        """Read both files again. If either is faulty, nothing changes."""
        async with self._reloading:
            config, catalog, entries = await importing(self._read)
            self.catalog, self.services.rules, self.read_at = catalog, config.approvals, time.time()
            return self.pool.apply(entries)

    def _read(self) -> tuple[Config, Catalog, dict[str, Entry]]:
        folder, environment = self._settings.config_dir.resolve(), self._settings.environment
        try:
            config = read_config(folder / "narthex.yaml")
            catalog = Catalog(config, folder, self.services)
            catalog.build_all()
            entries = read_servers(folder / "mcp.json", environment)
        except ConfigError as error:
            raise ConfigError(self.redact(str(error))) from None
        extra = {name: entry_for(name, written, folder, environment) for name, written in self._extra_servers.items()}
        return config, catalog, extra | entries

    def pinned(self, source: str) -> Catalog:
        """The catalog that a run began with."""
        if source == self.catalog.source:
            return self.catalog
        if source not in self._older:
            self._older[source] = Catalog(
                Config.model_validate_json(source), self._settings.config_dir.resolve(), self.services
            )
        return self._older[source]
