"""The operator's files as they now stand: the catalog, the rules and the tools."""

import asyncio
import logging
import time
from collections.abc import AsyncIterator, Iterable, Mapping
from contextlib import asynccontextmanager
from typing import TypeVar
from urllib.parse import urlsplit

from cachetools import LRUCache

from app.agents.models import Choice, Models
from app.agents.specialists import Roster
from app.agents.step import Services
from app.catalog.builtin import BUILTIN
from app.catalog.catalog import Catalog
from app.catalog.equipment import Outfitter
from app.catalog.loader import read_config
from app.catalog.modules import load_object
from app.catalog.plugins import Finding, Plugin, Shelf, stock
from app.catalog.registry import of_the_registry
from app.catalog.specs import Config
from app.core.encoding import Json
from app.core.errors import ConfigError, NoModel
from app.core.loading import freeze, importing
from app.core.redaction import Redactor, secrets_in
from app.core.settings import Settings
from app.core.spec import Spec
from app.db.cache import Cache
from app.db.database import Database
from app.knowledge.documents.documents import Documents
from app.knowledge.documents.layout import Layout
from app.knowledge.knowledge import Knowledge
from app.knowledge.voice import Voice
from app.sandbox.spec import SandboxSpec
from app.tools.code import code_tools
from app.tools.documents import search_tool, speech_tool
from app.tools.mcp.config import entry_for, expand, read_servers
from app.tools.memory import memory_tools
from app.tools.tool import OWN_PREFIX
from app.tools.toolbox import Equipment, Toolbox
from app.tools.workspace.fence import Fence

logger = logging.getLogger(__name__)

S = TypeVar("S", bound=Spec)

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
        resumes: bool = True,
        config: Config | None = None,
        plugin: Plugin | None = None,
    ) -> None:
        """`model` and `config` replace the configured ones, and `servers` join those of `mcp.json`.

        `plugin` is that of a program which embeds the gateway, whose steps are listed like flows.

        One that is not `serving` stores nothing, and indexes nothing ahead of need. Under one that never `resumes`,
        stored runs are left as they are.
        """
        self._settings, self._extra_servers, self.redact = settings, servers or {}, redact
        redact.learn(secrets_in(settings.environment))
        self.models = Models(model or settings.default_model, settings.fallback_models, redact)
        self.toolbox = Toolbox(settings, redact, self.models.sample, Cache(settings.cache_path if serving else None))
        self.pool, self._serving, self.resumes = self.toolbox.pool, serving, resumes
        self._fence = Fence(settings.data_dir / "fence.json" if serving else None)
        self._config, self._plugin = config, plugin or Plugin()
        self.plugins: list[Finding] = []
        self.documents = Documents(
            settings, self.toolbox.search.embedder, self.models.describe, self._offer_search, redact
        )
        self.voice = Voice(settings)
        self.knowledge = Knowledge(settings, self.documents, self.toolbox.search.embedder, redact, self._offer_code)
        self.knowledge.graph.families["registry"] = of_the_registry(self)
        roster = Roster(self.toolbox)
        self.services = Services(settings, self.models, self.toolbox, roster, redact, self.documents, self.knowledge)
        self.toolbox.offer(search_tool(self.documents), *memory_tools(self.knowledge), *code_tools(self.knowledge.code))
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
            if any(step.kit().searches for step in self.catalog.agent_steps.values()):
                await self.toolbox.search.prepare()
            await asyncio.sleep(INDEX_SECONDS)

    async def reload(self) -> dict[str, list[str]]:
        """Read both files again. If either is faulty, nothing changes."""
        async with self._reloading:
            self.catalog, self.outfitter, equipment, self.plugins = await importing(self._read)
            self.services.roster.profiles = {**self.catalog.shelf.specialists, **self.catalog.config.specialists}
            self._adopt(self.catalog.config)
            self._older.clear()
            self.read_at = time.time()
            return self.toolbox.apply(equipment)

    def _adopt(self, config: Config) -> None:
        documents, self.voice.name = self.documents, config.media.voice
        documents.spec, documents.media, documents.sandbox = (
            config.documents,
            config.media,
            config.sandbox or SandboxSpec(),
        )

        self.knowledge.memories.spec = config.memory
        self.toolbox.offer(*memory_tools(self.knowledge))

    def _offer_code(self) -> None:
        self.toolbox.offer(*code_tools(self.knowledge.code))

    def _offer_search(self) -> None:
        self.toolbox.offer(search_tool(self.documents))

    def _located(self, spec: S) -> S:
        """With the variables in its address filled in."""
        try:
            place = expand(spec.model_dump(include={"url", "api_key"}), self._settings.environment)
        except ValueError as error:
            raise ConfigError(f"narthex.yaml: url or api_key: {error}.") from None
        self.redact.learn(filter(None, [place.get("api_key"), urlsplit(place["url"] or "").password]))
        return spec.model_copy(update=place)

    @asynccontextmanager
    async def open_knowledge(self, db: Database) -> AsyncIterator[None]:
        """Its stores are those that were configured at the start."""
        config, folder = self.catalog.config, self._settings.config_dir.resolve()
        reference = config.media.image_embedder
        try:
            embed = await importing(lambda: load_object(folder, reference)) if reference else None
        except ValueError as error:
            raise ConfigError(f"narthex.yaml: media.image_embedder: {error}") from None
        self.knowledge.graph.spec = self._located(config.graph)
        layout = Layout(self._settings, self._located(config.documents), embed, reference)
        async with self.documents.open(db, layout), self.knowledge.open(db):
            yield

    def plugins_found(self) -> list[Finding]:
        """It blocks, and works even if a flow needs a plugin that fails."""
        config = read_config(self._settings.config_dir / "narthex.yaml")
        return self._shelf(config, Outfitter(self._settings, config, {}, self._fence))[1]

    def _read(self) -> tuple[Catalog, Outfitter, Equipment, list[Finding]]:
        folder, environment = self._settings.config_dir.resolve(), self._settings.environment
        extra = {name: entry_for(name, written, folder, environment) for name, written in self._extra_servers.items()}
        try:
            config = self._config or read_config(folder / "narthex.yaml")
            servers = extra | read_servers(folder / "mcp.json", environment)
            outfitter = Outfitter(self._settings, config, servers, self._fence)
            shelf, findings = self._shelf(config, outfitter)
            voiced = [speech_tool(self.voice)] if config.media.voice else []
            equipment = outfitter.equipment([*shelf.tools.values(), *voiced])
            catalog = Catalog(config, folder, self.services, shelf, equipment)
            catalog.build_all(list(self._plugin.steps))
            return catalog, outfitter, equipment, findings
        except ConfigError as error:
            raise ConfigError(self.redact(str(error))) from None

    def _shelf(self, config: Config, outfitter: Outfitter) -> tuple[Shelf, list[Finding]]:
        def check(shelf: Shelf, flows: Iterable[str]) -> None:
            Catalog(Config(), self._settings.config_dir, self.services, shelf).build_all(list(flows))

        workshop = outfitter.workshop
        shelf, findings = stock(Shelf.of(OWN_PREFIX, BUILTIN, workshop), config.plugins, workshop, check)
        try:
            return shelf.joined(Shelf.of("own", self._plugin, workshop)), findings
        except ValueError as error:
            raise ConfigError(f"steps: {error}.") from None

    def pinned(self, source: str) -> Catalog:
        """The catalog that a run began with."""
        if source == self.catalog.source:
            return self.catalog
        if source not in self._older:
            self._older[source] = Catalog(
                Config.model_validate_json(source),
                self._settings.config_dir.resolve(),
                self.services,
                self.catalog.shelf,
            )
        return self._older[source]
