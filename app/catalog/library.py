"""The operator's files as they now stand: the catalog, the rules and the tools."""

import asyncio
import logging
import time
from collections.abc import AsyncIterator, Mapping
from contextlib import asynccontextmanager

import yaml
from cachetools import LRUCache

from app.agents.models import Choice, Models
from app.agents.specialists import Roster, Specialist
from app.agents.step import AgentStep, Services
from app.catalog.catalog import Catalog
from app.catalog.equipment import BUILTIN, Outfitter
from app.catalog.loader import read_config
from app.catalog.specs import Config
from app.core.encoding import Json
from app.core.errors import ConfigError, NoModel
from app.core.loading import freeze, importing
from app.core.redaction import Redactor, secrets_in
from app.core.settings import Settings
from app.db.cache import Cache
from app.tools.mcp.config import entry_for, read_servers
from app.tools.toolbox import Equipment, Toolbox
from app.tools.workspace.fence import Fence

logger = logging.getLogger(__name__)

INDEX_SECONDS = 0.5  # servers that connect together are indexed together


class Library:
    catalog: Catalog
    outfitter: Outfitter
    read_at: float

    def __init__(
        self,
        settings: Settings,
        redact: Redactor,
        model: Choice | None = None,
        servers: Mapping[str, Json] | None = None,
        *,
        serving: bool = True,
    ) -> None:
        """`model` replaces the configured one, and `servers` join those of `mcp.json`.

        One that is not `serving` stores nothing, and indexes nothing ahead of need.
        """
        self._settings, self._extra_servers, self.redact = settings, servers or {}, redact
        redact.learn(secrets_in(settings.environment))
        self.models = Models(model or settings.default_model, settings.fallback_models, redact)
        self.toolbox = Toolbox(settings, redact, self.models.sample, Cache(settings.cache_path if serving else None))
        self.pool, self._serving = self.toolbox.pool, serving
        self._fence = Fence(settings.data_dir / "fence.json" if serving else None)
        ready_made = yaml.safe_load((BUILTIN / "specialists.yaml").read_bytes())
        roster = Roster(self.toolbox, {name: Specialist(**fields) for name, fields in ready_made.items()})
        self.services = Services(settings, self.models, self.toolbox, roster, redact)
        self._older: LRUCache[str, Catalog] = LRUCache(16)
        self._reloading = asyncio.Lock()

    @asynccontextmanager
    async def open(self) -> AsyncIterator["Library"]:
        await self.reload()
        chores = [asyncio.create_task(self._warm_up()), asyncio.create_task(self._keep_indexed())]
        try:
            yield self
        finally:
            for chore in chores:
                chore.cancel()
            await self.toolbox.close()
            await self.models.clients.aclose()

    async def _warm_up(self) -> None:
        try:
            await self.models.get()
        except NoModel as error:
            logger.warning("%s", error)
        await importing(freeze)

    async def _keep_indexed(self) -> None:
        """So that no message has to wait for it."""
        while self._serving and await self.toolbox.changed.wait():
            self.toolbox.changed.clear()
            await self.services.roster.refresh()
            if any(step.kit().searches for step in self.catalog.steps.values() if isinstance(step, AgentStep)):
                await self.toolbox.search.prepare()
            await asyncio.sleep(INDEX_SECONDS)

    async def reload(self) -> dict[str, list[str]]:
        """Read both files again. If either is faulty, nothing changes."""
        async with self._reloading:
            self.catalog, self.outfitter, equipment = await importing(self._read)
            self.read_at = time.time()
            return self.toolbox.apply(equipment)

    def _read(self) -> tuple[Catalog, Outfitter, Equipment]:
        folder, environment = self._settings.config_dir.resolve(), self._settings.environment
        extra = {name: entry_for(name, written, folder, environment) for name, written in self._extra_servers.items()}
        try:
            config = read_config(folder / "narthex.yaml")
            catalog = Catalog(config, folder, self.services)
            catalog.build_all()
            servers = extra | read_servers(folder / "mcp.json", environment)
            outfitter = Outfitter(self._settings, config, servers, self._fence)
            return catalog, outfitter, outfitter.equipment()
        except ConfigError as error:
            raise ConfigError(self.redact(str(error))) from None

    def pinned(self, source: str) -> Catalog:
        """The catalog that a run began with."""
        if source == self.catalog.source:
            return self.catalog
        if source not in self._older:
            self._older[source] = Catalog(
                Config.model_validate_json(source), self._settings.config_dir.resolve(), self.services
            )
        return self._older[source]
