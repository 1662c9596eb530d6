"""Reads `mcp.json` as Claude, Cursor, VS Code, Windsurf, Gemini, Zed and opencode write it."""

import re
import shlex
from collections.abc import Mapping
from dataclasses import dataclass
from difflib import get_close_matches
from pathlib import Path
from typing import Annotated, Any, Literal

import json5
from dotenv import dotenv_values
from pydantic import (
    AliasChoices,
    BaseModel,
    BeforeValidator,
    Field,
    PositiveFloat,
    PositiveInt,
    ValidationError,
    model_validator,
)

from app.core.encoding import Json, digest, dumps
from app.core.errors import ConfigError, describe, nearest
from app.core.globs import matches
from app.core.identity import ADMIN
from app.core.spec import Texts, is_url
from app.tools.mcp.oauth_spec import OAuthSpec, oauth_in

CREDENTIAL = "${credential}"
ROOTS = ("mcpServers", "servers", "context_servers", "mcp")
RESTRICTIONS = {"disabled", "enabled", "includeTools", "excludeTools", "disabledTools"}
TRANSPORTS = {
    "stdio": "stdio",
    "local": "stdio",
    "http": "http",
    "streamablehttp": "http",
    "sse": "sse",
    "remote": None,
}
VARIABLE = re.compile(
    r"\$\{(?:(?P<kind>env|input):)?(?P<name>[\w.-]+?)(?::-(?P<default>[^}]*))?\}|\{env:(?P<bare>\w+)\}"
)

Text = Annotated[str, BeforeValidator(lambda value: dumps(value) if isinstance(value, int | float) else value)]


class Switches(BaseModel):
    enabled: bool = True
    disabled: bool = False


class ServerConfig(BaseModel, frozen=True):
    """One entry. Keys that mean something only to other clients, such as `autoApprove`, are ignored."""

    type: Literal["stdio", "http", "sse"] | None = None
    command: str | None = None
    args: list[Text] = []
    env: dict[str, Text] = Field({}, validation_alias=AliasChoices("env", "environment"), repr=False)
    env_file: str | None = Field(None, alias="envFile")
    cwd: str | None = None
    url: str | None = Field(None, validation_alias=AliasChoices("url", "serverUrl", "httpUrl"), repr=False)
    headers: dict[str, Text] = Field({}, repr=False)
    include_tools: list[str] | None = Field(None, alias="includeTools")
    exclude_tools: list[str] = Field([], alias="excludeTools")
    disabled_tools: list[str] = Field([], alias="disabledTools")
    timeout_seconds: PositiveFloat | None = Field(None, alias="timeoutSeconds")
    sampling: bool = False
    capabilities: Texts = []
    oauth: OAuthSpec | None = None
    tools_from: Texts = Field([ADMIN], alias="toolsFrom")
    max_connections: PositiveInt = Field(32, alias="maxConnections")
    idle_seconds: PositiveFloat = Field(300, alias="idleSeconds")

    @model_validator(mode="before")
    @classmethod
    def _one_dialect(cls, entry: Any) -> Any:
        if not isinstance(entry, dict):
            raise ValueError("the entry must be an object")
        entry = {key: value for key, value in entry.items() if value is not None}
        for key in entry.keys() - RESTRICTIONS:  # to pass over one of these would offer what was meant to be withheld
            if close := get_close_matches(key, RESTRICTIONS, n=1, cutoff=0.85):
                raise ValueError(f"unknown key '{key}'. Did you mean '{close[0]}'?")
        if isinstance(entry.get("capabilities"), dict):  # MCP's own kind, which some clients note down
            del entry["capabilities"]
        match entry.get("command"):
            case {"path": path, **settings}:
                entry |= {"command": path, **settings}
            case [first, *rest]:
                entry |= {"command": first, "args": [*rest, *entry.get("args", [])]}
        spelled = str(entry.pop("type", "http" if "httpUrl" in entry else "remote"))
        if (kind := re.sub("[-_]", "", spelled.lower())) not in TRANSPORTS:
            raise ValueError(f"unknown type '{spelled}'. {nearest(spelled, ['stdio', 'http', 'sse'])}")
        entry["type"] = TRANSPORTS[kind] or ("stdio" if entry.get("command") else None)
        return entry | {"oauth": oauth_in(entry)}

    @model_validator(mode="after")
    def _reachable(self) -> "ServerConfig":
        if not (self.command if self.type == "stdio" else self.url):
            raise ValueError("give a `command` for a local server, or a `url` for a remote one")
        table = "env" if self.type == "stdio" else "headers"
        if CREDENTIAL in dumps(self.model_dump(exclude={table})):  # in a URL or an argument, others could read it
            raise ValueError(f"{CREDENTIAL} can only be used in this server's `{table}`")
        if self.oauth and self._takes_secret:
            raise ValueError(f"use either `oauth` or {CREDENTIAL}")
        return self

    @property
    def _takes_secret(self) -> bool:
        return any(CREDENTIAL in value for value in (*self.env.values(), *self.headers.values()))

    @property
    def takes_credential(self) -> bool:
        """Whether somebody must store a secret for it, or sign in."""
        return self.oauth.interactive if self.oauth else self._takes_secret

    @property
    def personal(self) -> bool:
        """Whether each owner must."""
        return self.takes_credential and not (self.oauth and self.oauth.shared)

    def includes(self, tool: str) -> bool:
        included = self.include_tools is None or matches([tool], self.include_tools)
        return included and not matches([tool], self.exclude_tools + self.disabled_tools)


@dataclass(frozen=True)
class Entry:
    """A server as the file has it: usable, switched off, or faulty."""

    name: str
    written: Any
    config: ServerConfig | None = None
    error: str | None = None

    @property
    def fingerprint(self) -> str:
        reaching = self.config and self.config.model_dump(exclude={"capabilities"}, exclude_defaults=True)
        return digest(reaching, self.error)


def read_servers(path: Path, environment: Mapping[str, str]) -> dict[str, Entry]:
    """A fault in the file raises. A fault in one entry is that entry's `error`."""
    try:
        text = path.read_text(encoding="utf-8-sig") if path.exists() else ""
        document = json5.loads((text.strip() and text) or "{}", allow_duplicate_keys=False)
    except (OSError, ValueError) as error:
        raise ConfigError(f"{path.name} must be JSON in UTF-8: {str(error).replace('<string>:', 'line ')}") from None
    return {
        name: entry_for(name, written, path.parent, environment) for name, written in _servers(document, path).items()
    }


def _servers(document: Any, path: Path) -> Json:
    if not isinstance(document, dict):
        raise ConfigError(f'{path.name} must hold an object, as in {{"mcpServers": {{}}}}.')
    if isinstance(settings := document.get("mcp"), dict) and "servers" in settings:  # VS Code's settings.json
        document = settings
    roots = [document[root] or {} for root in ROOTS if root in document]
    if not roots and (keys := [key for key in document if key not in ("$schema", "inputs")]):
        raise ConfigError(f"{path.name}: servers don't go under '{keys[0]}'. {nearest(keys[0], ROOTS)}")
    if not all(isinstance(root, dict) for root in roots):
        raise ConfigError(f"{path.name}: the servers must be an object of names and entries.")
    return {name: written for root in roots for name, written in root.items()}


def entry_for(name: str, written: Any, folder: Path, environment: Mapping[str, str]) -> Entry:
    try:
        variables = {**environment, "workspaceFolder": str(folder), "userHome": str(Path.home())}
        variables["credential"] = CREDENTIAL  # it is filled in for each owner
        if isinstance(written, dict) and not _switched_on(written, variables):
            return Entry(name, written)
        return Entry(name, written, _locate(ServerConfig.model_validate(expand(written, variables)), folder))
    except ValidationError as error:
        return Entry(name, written, error=describe(error.errors()))
    except (OSError, TypeError, ValueError) as error:
        return Entry(name, written, error=str(error))


def _switched_on(written: Json, variables: Mapping[str, str]) -> bool:
    """Read before the rest, so that a server that is off needs none of its variables."""
    switches = Switches.model_validate(
        {key: expand(written[key], variables) for key in Switches.model_fields if written.get(key) is not None}
    )
    return switches.enabled and not switches.disabled


def expand(value: Any, variables: Mapping[str, str]) -> Any:
    def substitute(match: re.Match[str]) -> str:
        name = match["name"] or match["bare"]
        if match["kind"] == "input" and name not in variables:
            name = re.sub(r"\W", "_", name).upper()
        if match["default"] is not None:
            return variables.get(name) or match["default"]
        if name not in variables:
            raise ValueError(f"the variable {name} is not set. Set it in the environment or in .env, and restart")
        return variables[name]

    if isinstance(value, dict):
        return {key: expand(item, variables) for key, item in value.items()}
    if isinstance(value, list):
        return [expand(item, variables) for item in value]
    return VARIABLE.sub(substitute, value) if isinstance(value, str) else value


def _locate(config: ServerConfig, folder: Path) -> ServerConfig:
    """Resolve what the entry says about files, from the folder that holds it."""
    if not config.command or config.type != "stdio":
        if not is_url(config.url or ""):
            raise ValueError("url: it must start with http:// or https://")
        return config
    cwd, env = folder / Path(config.cwd or ".").expanduser(), config.env
    if config.env_file:
        with (folder / Path(config.env_file).expanduser()).open(encoding="utf-8-sig") as file:
            env = {key: value or "" for key, value in dotenv_values(stream=file).items()} | env
    whole_line = not config.args and not (cwd / config.command).exists()
    command, *args = shlex.split(config.command) if whole_line else (config.command, *config.args)
    command = str(Path(command).expanduser()) if command.startswith("~/") else command
    return config.model_copy(update={"command": command, "args": args, "cwd": str(cwd), "env": env})
