"""What `narthex.yaml` may say."""

from difflib import get_close_matches
from typing import Annotated, Any, Literal

from pydantic import AfterValidator, Field, HttpUrl, PositiveInt, field_validator, model_validator
from pydantic_ai import ModelSettings

from app.agents.profiles import Profile
from app.core.encoding import Json, plain
from app.core.errors import nearest
from app.core.globs import matches
from app.core.identity import DEFAULT_TENANT, tenant_of
from app.core.run import Limits
from app.core.spec import ONE_OR_MANY, ModelName, ObjectSchema, Reference, Spec, Texts
from app.guardrails.spec import GuardrailsSpec
from app.knowledge.spec import DocumentsSpec, GraphSpec, MediaSpec, MemorySpec
from app.orchestration.spec import OrchestratorSpec
from app.sandbox.spec import SandboxSpec
from app.team.spec import Budget, OidcSpec, Price, RateLimit, Retention, Tenant, TenantName, WebhookSpec
from app.team.timetable import ScheduleSpec
from app.tools.openapi.spec import ApiSpec
from app.tools.rules import Rule
from app.tools.web import WebSpec

FRONT_AGENT = "assistant"
SHELVED = "/"
"""Before a name: the built-in or plugin's step of that name, whatever narthex.yaml has."""
PEER_KEYS = ("a2a", "headers", "skill")

NUMERIC_SETTINGS = {
    "max_tokens",
    "temperature",
    "top_p",
    "top_k",
    "timeout",
    "seed",
    "presence_penalty",
    "frequency_penalty",
}


Name = Annotated[str, Field(pattern=r"^[a-zA-Z][a-zA-Z0-9_-]{0,47}$")]
Prefix = Annotated[str, Field(pattern=r"^[a-zA-Z][a-zA-Z0-9_-]{0,31}$")]


class AgentSpec(Spec):
    description: str = ""
    instructions: str | None = None
    model: ModelName | None = None
    fallback_models: Annotated[list[ModelName], ONE_OR_MANY] | None = None
    model_settings: Json | None = None
    context_window: PositiveInt | None = None
    tools: Texts | None = None
    capabilities: Texts | None = None
    pinned: Texts = []
    skills: Texts | None = None
    tool_calling: Literal["native", "prompted"] = "native"
    fixer: str | None = None
    delegates: Texts = []
    output_schema: ObjectSchema | None = None
    python: Reference | None = None
    deps: Reference | None = None
    a2a: HttpUrl | None = None
    headers: dict[str, str] = {}
    skill: str | None = None

    @field_validator("model_settings")
    @classmethod
    def _no_misspelt_setting(cls, settings: Json) -> Json:
        # Other keys may be a provider's own, which pydantic-ai passes over in silence if they are wrong.
        for key in settings.keys() - ModelSettings.__annotations__.keys():
            if close := get_close_matches(key, ModelSettings.__annotations__, n=1, cutoff=0.8):
                raise ValueError(f"unknown setting '{key}'. Did you mean '{close[0]}'?")
        for key in settings.keys() & NUMERIC_SETTINGS:
            if not isinstance(settings[key], int | float):
                raise ValueError(f"'{key}' must be a number")
        return settings

    @model_validator(mode="after")
    def _python_brings_its_own_output(self) -> "AgentSpec":
        if self.python and self.output_schema:
            raise ValueError("set `output_type` on the agent in Python, in place of `output_schema`")
        return self

    @model_validator(mode="after")
    def _a_peer_is_configured_where_it_runs(self) -> "AgentSpec":
        for key in sorted(self.model_fields_set - {"description"}):
            if (key in PEER_KEYS) != bool(self.a2a):
                raise ValueError(f"`{key}` {'means nothing beside' if self.a2a else 'needs'} `a2a`")
        return self


class FixerRule(Spec):
    tools: Texts
    agent: str


class PluginRules(Spec):
    allow: Texts = ["*"]
    deny: Texts = []


class Shared(Spec):
    """What a plugin's file may say too."""

    flows: Annotated[dict[Name, Any], AfterValidator(plain)] = {}
    specialists: dict[Name, Profile] = {}


class Config(Shared):
    agents: dict[Name, AgentSpec] = Field({}, validate_default=True)
    orchestrator: OrchestratorSpec = Field(default_factory=OrchestratorSpec)
    plugins: PluginRules = Field(default_factory=PluginRules)
    approvals: list[Rule] = []
    limits: Limits = Limits()
    fixer: str | None = None
    fixers: list[FixerRule] = []
    openapi: dict[Prefix, ApiSpec] = {}
    skills: Texts = []
    workspace: str | None = None
    sandbox: SandboxSpec | None = None
    web: WebSpec | None = None
    documents: DocumentsSpec = Field(default_factory=DocumentsSpec)
    memory: MemorySpec = Field(default_factory=MemorySpec)
    graph: GraphSpec = Field(default_factory=GraphSpec)
    media: MediaSpec = Field(default_factory=MediaSpec)
    tenants: dict[TenantName, Tenant] = {}
    oidc: OidcSpec | None = None
    budgets: list[Budget] = []
    prices: dict[str, Price] = {}
    rate_limits: list[RateLimit] = []
    guardrails: GuardrailsSpec = Field(default_factory=GuardrailsSpec)
    schedules: dict[Name, ScheduleSpec] = {}
    webhooks: list[WebhookSpec] = []
    retention: Retention = Field(default_factory=Retention)

    @model_validator(mode="after")
    def _fixers_exist(self) -> "Config":
        named = {"fixer": self.fixer} | {f"fixers.{n}.agent": rule.agent for n, rule in enumerate(self.fixers)}
        for key, name in (named | {f"agents.{name}.fixer": spec.fixer for name, spec in self.agents.items()}).items():
            if name and name not in self.agents:
                raise ValueError(f"{key}: no agent '{name}'. {nearest(name, self.agents)}")
        return self

    @model_validator(mode="after")
    def _a_name_means_one_thing(self) -> "Config":
        for name in self.flows.keys() & self.agents.keys() | self.specialists.keys() & {*self.agents, *self.flows}:
            raise ValueError(f"'{name}' is in more than one of agents, flows and specialists")
        return self

    @model_validator(mode="after")
    def _tenants_exist(self) -> "Config":
        known = [DEFAULT_TENANT, *self.tenants]
        named = {f"schedules.{name}.owner": [tenant_of(spec.owner)] for name, spec in self.schedules.items()}
        for section in ("budgets", "rate_limits", "webhooks"):
            named |= {f"{section}.{n}.tenants": part.tenants for n, part in enumerate(getattr(self, section))}
        for key, globs in named.items():
            for glob in (glob for glob in globs if not matches(known, [glob])):
                raise ValueError(f"{key}: no tenant '{glob}'. {nearest(glob, known)}")
        return self

    @field_validator("webhooks")
    @classmethod
    def _each_has_its_own_address(cls, hooks: list[WebhookSpec]) -> list[WebhookSpec]:
        if len({hook.url for hook in hooks}) < len(hooks):
            raise ValueError("two have the same `url`, which is what tells them apart")
        return hooks

    @property
    def steps_named(self) -> dict[tuple[str | int, ...], str]:
        """Outside the agents and flows, by their places in the file."""
        named = {("orchestrator", *place): name for place, name in self.orchestrator.names.items()}
        named |= {("schedules", name, "agent"): spec.agent for name, spec in self.schedules.items()}
        return named | {
            ("guardrails", "rules", n, "step"): r.step for n, r in enumerate(self.guardrails.rules) if r.step
        }

    @field_validator("agents")
    @classmethod
    def _with_the_front_agent(cls, given: dict[str, AgentSpec]) -> dict[str, AgentSpec]:
        return {FRONT_AGENT: AgentSpec(), **given}
