"""The operator's files as they now stand: the catalog, the rules and the tools."""

import asyncio
import logging
import time
from collections.abc import AsyncIterator, Callable, Iterable, Mapping
from contextlib import asynccontextmanager
from dataclasses import replace
from functools import partial
from typing import TypeVar
from urllib.parse import urlsplit

from cachetools import LRUCache
from pydantic_ai import BinaryContent

from app.agents.models import Choice, Models, Reserve
from app.agents.specialists import Roster
from app.agents.step import Services
from app.catalog.builtin import BUILTIN
from app.catalog.catalog import Catalog
from app.catalog.equipment import Outfitter
from app.catalog.loader import read_config
from app.catalog.modules import load_object
from app.catalog.plugins import Finding, Plugin, Shelf, stock
from app.catalog.portable import Portable
from app.catalog.registry import of_the_registry
from app.catalog.specs import Config
from app.catalog.tenancy import EVICTED, narrowed, profiles_for
from app.core.encoding import Json
from app.core.errors import BudgetExceeded, ConfigError, Forbidden, ModelError, NoModel
from app.core.identity import DEFAULT_TENANT, tenant_of
from app.core.loading import freeze, importing
from app.core.redaction import Redactor, secrets_in
from app.core.settings import Settings
from app.core.spec import Spec
from app.db.cache import Cache
from app.db.database import Database
from app.guardrails.guardrails import Guardrails
from app.knowledge.documents.documents import Documents
from app.knowledge.documents.layout import Layout
from app.knowledge.knowledge import Knowledge
from app.knowledge.voice import Voice
from app.sandbox.spec import SandboxSpec
from app.team.spec import WebhookSpec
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
    """Whole. A tenant has its own."""
    outfitter: Outfitter
    guardrails: Guardrails
    read_at: float
    reserve: Callable[[str, str], Reserve]
    """Charges an owner for the model calls of a chore."""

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
        self.canary = ""
        self.documents = Documents(settings, self.toolbox.search.embedder, self._describe, self._offer_search, redact)
        self.voice = Voice(settings)
        self.knowledge = Knowledge(settings, self.documents, self.toolbox.search.embedder, redact, self._offer_code)
        self.knowledge.graph.families["registry"] = of_the_registry(self)
        roster = Roster(self.toolbox)
        self.services = Services(settings, self.models, self.toolbox, roster, redact, self.documents, self.knowledge)
        self.toolbox.offer(search_tool(self.documents), *memory_tools(self.knowledge), *code_tools(self.knowledge.code))
        self._tenants: dict[str, Catalog] = {}
        self._services: dict[str, Services] = {}
        self._older: LRUCache[tuple[str, str], Catalog] = LRUCache(16)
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
            read = await importing(self._read)
            self.guardrails = await importing(partial(Guardrails, read[0].config.guardrails, self.redact, self.canary))
            self.catalog, self._tenants, self.outfitter, equipment, self.plugins = read
            config, shelved = self.catalog.config, self.catalog.shelf.specialists
            self.services.roster.profiles = {**shelved, **config.specialists}
            for name, services in self._services.items():
                services.roster.profiles = profiles_for(config, shelved, config.tenants.get(name, EVICTED))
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

    async def _describe(self, model: Choice | None, owner: str, picture: BinaryContent) -> str:
        try:
            return await self.models.describe(model, self.reserve(owner, "(documents)"), picture)
        except (BudgetExceeded, ConfigError) as error:
            raise ModelError(str(error)) from None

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

    def _hook(self, written: WebhookSpec) -> WebhookSpec:
        try:
            hook = written.filled(expand(written.model_dump(include={"url", "secret"}), self._settings.environment))
        except ValueError as error:
            raise ConfigError(f"narthex.yaml: webhooks: {error}.") from None
        self.redact.learn([hook.secret, hook.url])  # a chat service's address is its password
        return hook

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

    def _read(self) -> tuple[Catalog, dict[str, Catalog], Outfitter, Equipment, list[Finding]]:
        folder, environment = self._settings.config_dir.resolve(), self._settings.environment
        extra = {name: entry_for(name, written, folder, environment) for name, written in self._extra_servers.items()}
        try:
            config = self._config or read_config(folder / "narthex.yaml")
            config = config.model_copy(update={"webhooks": [self._hook(hook) for hook in config.webhooks]})
            servers = extra | read_servers(folder / "mcp.json", environment)
            if self._settings.temporal_address:
                servers = {name: Portable(**vars(entry)) for name, entry in servers.items()}
            outfitter = Outfitter(self._settings, config, servers, self._fence)
            shelf, findings = self._shelf(config, outfitter)
            voiced = [speech_tool(self.voice)] if config.media.voice else []
            equipment = outfitter.equipment([*shelf.tools.values(), *voiced])
            catalog = Catalog(config, folder, self.services, shelf, equipment)
            catalog.build_all(list(self._plugin.steps))
            tenants = {
                name: Catalog(narrowed(config, one), folder, self._services_of(name), shelf, equipment, one.agents)
                for name, one in config.tenants.items()
            }
            for own in tenants.values():
                own.build_all(list(self._plugin.steps))
            return catalog, tenants, outfitter, equipment, findings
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

    def _services_of(self, tenant: str) -> Services:
        """They outlast a reload, so that a run which began before it is held to the tools and rules after it."""
        if tenant not in self._services:
            portion = self.toolbox.portion(tenant)
            self._services[tenant] = replace(self.services, toolbox=portion, roster=Roster(portion))
        return self._services[tenant]

    def has_tenant(self, name: str) -> bool:
        return name == DEFAULT_TENANT or name in self._tenants

    def catalog_of(self, owner: str) -> Catalog:
        if self.has_tenant(tenant := tenant_of(owner)):
            return self._tenants.get(tenant, self.catalog)
        raise Forbidden(f"The tenant '{tenant}' is not in narthex.yaml.")

    def pinned(self, owner: str, source: str) -> Catalog:
        """The catalog that a run began with."""
        tenant = tenant_of(owner)
        current = self.catalog_of(owner) if self.has_tenant(tenant) else None
        if current and source == current.source:
            return current
        if (tenant, source) not in self._older:
            config, folder = Config.model_validate_json(source), self._settings.config_dir.resolve()
            services = current.services if current else self._services_of(tenant)
            self._older[tenant, source] = Catalog(config, folder, services, self.catalog.shelf)
        return self._older[tenant, source]
