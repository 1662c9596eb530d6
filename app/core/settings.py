"""Everything that comes from the environment."""

import json
import os
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import (
    AfterValidator,
    BeforeValidator,
    Field,
    HttpUrl,
    ImportString,
    PositiveFloat,
    PositiveInt,
    SecretStr,
    ValidationError,
    model_validator,
)
from pydantic_settings import BaseSettings, NoDecode, SettingsConfigDict

from app.core.errors import ConfigError, describe

# The first of these keys that is set chooses the model when NARTHEX_MODEL doesn't.
DEFAULT_MODELS = {
    "ANTHROPIC_API_KEY": "anthropic:claude-sonnet-5-6",
    "OPENAI_API_KEY": "openai:gpt-6.2-sol",
    "GOOGLE_API_KEY": "google:gemini-3.8-flash",
    "GEMINI_API_KEY": "google:gemini-3.8-flash",
}


def _split(value: Any) -> Any:
    if not isinstance(value, str):
        return value
    return json.loads(value) if value.startswith('["') else value.replace(",", " ").split()


def _a_database(url: str) -> str:
    scheme, _, rest = url.partition("://")
    kind = scheme.partition("+")[0]
    if kind not in ("postgres", "postgresql") and not (
        kind == "sqlite" and rest[:1] == "/" and rest[1:] not in ("", ":memory:")
    ):
        raise ValueError("use sqlite:////data/narthex.db or postgresql://USER:PASSWORD@HOST/DATABASE")
    return url


def traces_hold_content() -> bool:
    wish = os.environ.get("OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT", "")
    return wish.lower() in ("true", "span_only", "span_and_event")


Names = Annotated[list[str], NoDecode, BeforeValidator(_split)]


class Settings(BaseSettings):
    model_config = SettingsConfigDict(env_prefix="NARTHEX_", env_ignore_empty=True, str_strip_whitespace=True)

    model: str | None = None
    fallback_models: Names = []
    embedding_model: str | None = None
    offline: bool = False
    token: SecretStr | None = None
    secret_key: Annotated[SecretStr, Field(min_length=32)] | None = None
    accept_new_secret_key: bool = False
    config_dir: Path = Field(default_factory=Path.cwd)
    data_dir: Path = Path(".narthex")
    database_url: Annotated[str, AfterValidator(_a_database)] | None = Field(None, repr=False)
    temporal_address: str | None = None
    temporal_namespace: str = "default"
    temporal_api_key: SecretStr | None = None
    takeover_seconds: Annotated[float, Field(ge=2)] = 5
    public_url: HttpUrl | None = None
    allowed_hosts: Names = []
    cors_origins: Names = []
    user_header: str | None = None
    webhook_hosts: Names = []
    url: HttpUrl = HttpUrl("http://127.0.0.1:8000")
    secrets_dir: Path | None = None
    settings_source: ImportString[Any] | None = Field(None, exclude=True)
    log_format: Literal["text", "json"] = "text"
    max_request_bytes: PositiveInt = 32 * 2**20
    max_live_runs: PositiveInt = 2000
    tool_seconds: PositiveFloat = 300
    connect_seconds: PositiveFloat = 60
    breaker_seconds: PositiveFloat = 30
    heartbeat_seconds: PositiveFloat = 15
    unload_seconds: PositiveFloat = 30
    drain_seconds: PositiveFloat = 5

    @classmethod
    def load(cls) -> "Settings":
        try:
            if (settings := cls()).secrets_dir:
                settings._load_secret_files()
                settings = cls()
            if source := settings.settings_source:  # it fills in what the environment doesn't say
                given = {name: getattr(settings, name) for name in settings.model_fields_set}
                return cls(**source(cls)() | given)
            return settings
        except ValidationError as error:
            named = [
                {**problem, "loc": [f"NARTHEX_{name}".upper() for name in problem["loc"][:1]]}
                for problem in error.errors()
            ]
            raise ConfigError(describe(named)) from None

    @property
    def environment(self) -> Mapping[str, str]:
        """The variables that `mcp.json` may refer to."""
        return os.environ

    @property
    def exports_traces(self) -> bool:
        given = (
            os.environ.get(f"OTEL_{name}")
            for name in ("EXPORTER_OTLP_ENDPOINT", "EXPORTER_OTLP_TRACES_ENDPOINT", "TRACES_EXPORTER")
        )
        off = (
            os.environ.get("OTEL_SDK_DISABLED", "").lower() == "true"
            or os.environ.get("OTEL_TRACES_EXPORTER") == "none"
        )
        return any(given) and not off

    def _load_secret_files(self) -> None:
        """Each file is a variable, unless that is set. They go where providers' SDKs and `mcp.json` look for them."""
        try:
            for file in self.secrets_dir.iterdir() if self.secrets_dir else ():
                if file.is_file() and file.name.isidentifier() and not os.environ.get(name := file.name.upper()):
                    os.environ[name] = file.read_text(encoding="utf-8-sig").strip()
        except (OSError, ValueError) as error:
            raise ConfigError(f"NARTHEX_SECRETS_DIR: it must be a folder of text files in UTF-8. {error}") from None

    @property
    def default_model(self) -> str | None:
        return self.model or next((model for key, model in DEFAULT_MODELS.items() if os.environ.get(key)), None)

    @property
    def token_path(self) -> Path:
        return self.data_dir / "token"

    @property
    def secret_path(self) -> Path:
        return self.data_dir / "secret"

    @property
    def cache_path(self) -> Path:
        return self.data_dir / "cache.db"

    @property
    def database(self) -> Path | str:
        """The SQLite file, or the URL of a PostgreSQL database."""
        if not (url := self.database_url):
            return self.data_dir / "narthex.db"
        return Path(url.partition(":///")[2]) if url.startswith("sqlite") else url

    @property
    def database_path(self) -> Path:
        return place if isinstance(place := self.database, Path) else self.data_dir / "narthex.db"

    @model_validator(mode="after")
    def _replicas_share_all(self) -> "Settings":
        if self.temporal_address and isinstance(self.database, Path):
            raise ValueError(
                "NARTHEX_TEMPORAL_ADDRESS needs PostgreSQL in NARTHEX_DATABASE_URL, or each replica has its own chats"
            )
        return self
