"""What `narthex.yaml` may say about the people who use the gateway."""

from base64 import b64decode
from typing import Annotated, Literal
from urllib.parse import urlsplit

from pydantic import Field, HttpUrl, NonNegativeFloat, NonNegativeInt, PositiveFloat, PositiveInt, model_validator

from app.core.globs import matches
from app.core.identity import Role, tenant_of
from app.core.run import Limits
from app.core.spec import ONE_OR_MANY, Spec, Texts, is_url

TenantName = Annotated[str, Field(pattern=r"^[a-z0-9][a-z0-9_-]{0,47}$")]
Measure = Literal["calls", "tokens", "dollars"]
MEASURES: tuple[Measure, ...] = ("calls", "tokens", "dollars")


class Selective(Spec):
    """It applies to everyone, unless it names some."""

    tenants: Texts = ["*"]
    owners: Texts = ["*"]

    def applies_to(self, owner: str) -> bool:
        return matches([tenant_of(owner)], self.tenants) and matches([owner], self.owners)


class Tenant(Spec):
    agents: Texts = ["*"]
    tools: Texts = ["*"]
    limits: Limits = Limits()


class Budget(Selective):
    per: Literal["run", "chat", "owner", "tenant"]
    period: Literal["day", "month"] | None = None
    calls: NonNegativeInt | None = None
    tokens: NonNegativeInt | None = None
    dollars: NonNegativeFloat | None = None
    warn_at: float = Field(0.8, gt=0, le=1)

    @property
    def limits(self) -> dict[Measure, float]:
        return {measure: most for measure in MEASURES if (most := getattr(self, measure)) is not None}

    @property
    def is_shared(self) -> bool:
        """Between chats."""
        return self.per in ("owner", "tenant")

    @model_validator(mode="after")
    def _limits_something(self) -> "Budget":
        if not self.limits:
            raise ValueError("give `calls`, `tokens` or `dollars`")
        if self.period and not self.is_shared:
            raise ValueError(f"a budget per {self.per} has no `period`")
        return self


class Price(Spec):
    """In dollars for a million tokens."""

    input: NonNegativeFloat
    output: NonNegativeFloat


class RateLimit(Selective):
    per: Literal["owner", "tenant"] = "owner"
    requests: PositiveInt | None = None
    runs: PositiveInt | None = None
    seconds: PositiveFloat = 60

    @model_validator(mode="after")
    def _limits_something(self) -> "RateLimit":
        if not (self.requests or self.runs):
            raise ValueError("give `requests` or `runs`")
        return self


class OidcSpec(Spec):
    issuer: str = Field(pattern="^https?://")
    audience: Texts = Field(min_length=1)
    jwks_url: HttpUrl | None = None
    owner_claim: str = "sub"
    tenant_claim: str | None = None
    role_claim: str = "groups"
    roles: dict[str, Role] = {}


class WebhookSpec(Selective):
    url: str
    secret: str
    events: Annotated[list[Literal["run.waiting", "run.finished"]], ONE_OR_MANY] = ["run.waiting", "run.finished"]

    def filled(self, values: dict[str, str]) -> "WebhookSpec":
        """With the `url` and the `secret` that its variables stand for."""
        if not is_url((hook := self.model_copy(update=values)).url) or not urlsplit(hook.url).hostname:
            raise ValueError("url: it must start with http:// or https:// and name a host")
        if len(hook.key) < 16:
            raise ValueError("secret: use at least 16 characters")
        return hook

    @property
    def key(self) -> bytes:
        prefixed = self.secret.startswith("whsec_")
        return b64decode(self.secret.removeprefix("whsec_") + "==") if prefixed else self.secret.encode()


class Retention(Spec):
    chat_days: PositiveFloat | None = None
    document_days: PositiveFloat | None = None
    memory_days: PositiveFloat | None = None
    usage_days: Annotated[float, Field(ge=31)] | None = None
