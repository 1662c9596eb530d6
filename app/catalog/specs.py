"""What `narthex.yaml` may say."""

from difflib import get_close_matches
from graphlib import CycleError, TopologicalSorter
from pkgutil import iter_modules
from typing import Annotated, Literal

from jsonschema import Draft202012Validator, SchemaError
from pydantic import AfterValidator, Field, HttpUrl, PositiveInt, field_validator, model_validator
from pydantic_ai import ModelSettings, providers

from app.core.encoding import Json
from app.core.errors import nearest
from app.core.run import Limits
from app.core.spec import ONE_OR_MANY, Spec, Texts
from app.sandbox.spec import SandboxSpec
from app.tools.openapi.spec import ApiSpec
from app.tools.rules import Rule
from app.tools.web import WebSpec

FRONT_AGENT = "assistant"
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


def _has_a_provider(model: str) -> str:
    # A provider's module is not imported just to check its name, since that would slow the start.
    known = [module.name.replace("_", "-") for module in iter_modules(providers.__path__) if module.name[0] != "_"]
    provider, colon, _ = model.partition(":")
    if not colon:
        raise ValueError(f"write it as provider:name, such as openai:{model}")
    if not provider.startswith(tuple(known)):
        try:
            providers.infer_provider_class(provider)
        except ValueError:
            raise ValueError(f"no provider '{provider}'. {nearest(provider, known)}") from None
    return model


ModelName = Annotated[str, AfterValidator(_has_a_provider)]
Name = Annotated[str, Field(pattern=r"^[a-zA-Z][a-zA-Z0-9_-]{0,47}$")]
Prefix = Annotated[str, Field(pattern=r"^[a-zA-Z][a-zA-Z0-9_-]{0,31}$")]
Reference = Annotated[str, Field(pattern=r"^.+\.py:\w+$")]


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
    output_schema: Json | None = None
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

    @field_validator("output_schema")
    @classmethod
    def _a_schema_of_an_object(cls, schema: Json) -> Json:
        try:
            Draft202012Validator.check_schema(schema)
        except SchemaError as error:
            raise ValueError(f"not a JSON Schema at {error.json_path}: {error.message}") from None
        if schema.get("type") != "object":
            raise ValueError("it must have `type: object`")
        return schema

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


class Config(Spec):
    agents: dict[Name, AgentSpec] = Field({}, validate_default=True)
    approvals: list[Rule] = []
    limits: Limits = Limits()
    fixer: str | None = None
    fixers: list[FixerRule] = []
    openapi: dict[Prefix, ApiSpec] = {}
    skills: Texts = []
    workspace: str | None = None
    sandbox: SandboxSpec | None = None
    web: WebSpec | None = None

    @model_validator(mode="after")
    def _fixers_exist(self) -> "Config":
        named = {"fixer": self.fixer} | {f"fixers.{n}.agent": rule.agent for n, rule in enumerate(self.fixers)}
        for key, name in (named | {f"agents.{name}.fixer": spec.fixer for name, spec in self.agents.items()}).items():
            if name and name not in self.agents:
                raise ValueError(f"{key}: no agent '{name}'. {nearest(name, self.agents)}")
        return self

    @field_validator("agents")
    @classmethod
    def _delegates_exist(cls, given: dict[str, AgentSpec]) -> dict[str, AgentSpec]:
        agents = {FRONT_AGENT: AgentSpec(), **given}
        for name, spec in agents.items():
            for missing in set(spec.delegates) - agents.keys():
                raise ValueError(f"{name}.delegates: no agent '{missing}'. {nearest(missing, agents)}")
        try:
            TopologicalSorter({name: spec.delegates for name, spec in agents.items()}).prepare()
        except CycleError as error:
            raise ValueError(f"delegates form a cycle: {' <- '.join(error.args[1])}") from None
        return agents
