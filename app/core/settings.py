"""Everything that comes from the environment."""

import json
import os
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any

from pydantic import (
    AfterValidator,
    BeforeValidator,
    Field,
    HttpUrl,
    PositiveFloat,
    PositiveInt,
    SecretStr,
    ValidationError,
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


def _sqlite_only(url: str) -> str:
    scheme, _, path = url.partition(":///")
    if scheme not in ("sqlite", "sqlite+aiosqlite") or path in ("", ":memory:"):
        raise ValueError("use a SQLite file, as in sqlite:////data/narthex.db")
    return url


Names = Annotated[list[str], NoDecode, BeforeValidator(_split)]


class Settings(BaseSettings):
    model_config = SettingsConfigDict(env_prefix="NARTHEX_", env_ignore_empty=True, str_strip_whitespace=True)

    model: str | None = None
    fallback_models: Names = []
    embedding_model: str | None = None
    offline: bool = False
    token: SecretStr | None = None
    secret_key: Annotated[SecretStr, Field(min_length=32)] | None = None
    config_dir: Path = Field(default_factory=Path.cwd)
    data_dir: Path = Path(".narthex")
    database_url: Annotated[str, AfterValidator(_sqlite_only)] | None = Field(None, repr=False)
    public_url: HttpUrl | None = None
    allowed_hosts: Names = []
    cors_origins: Names = []
    user_header: str | None = None
    webhook_hosts: Names = []
    url: HttpUrl = HttpUrl("http://127.0.0.1:8000")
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
            return cls()
        except ValidationError as error:
            named = [{**problem, "loc": [f"NARTHEX_{problem['loc'][0]}".upper()]} for problem in error.errors()]
            raise ConfigError(describe(named)) from None

    @property
    def environment(self) -> Mapping[str, str]:
        """The variables that `mcp.json` may refer to."""
        return os.environ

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
    def database_path(self) -> Path:
        return Path(self.database_url.partition(":///")[2]) if self.database_url else self.data_dir / "narthex.db"
