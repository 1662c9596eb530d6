"""What one holder, an owner or the gateway itself, is known by at one server."""

import re
from collections import deque
from importlib import import_module
from typing import TYPE_CHECKING, Any
from urllib.parse import quote

from app.core.encoding import digest
from app.core.loading import importing
from app.core.redaction import MASK, SHORTEST
from app.team.vault import GATEWAY, Held, Slot, Vault
from app.tools.mcp.config import CREDENTIAL, Entry, ServerConfig

if TYPE_CHECKING:
    import httpx2

NAMES_A_PLACE = re.compile("URL|URI|HOST|ENDPOINT|DOMAIN", re.IGNORECASE)


class NoCredential(Exception):
    """It says what the holder must do."""


class Account:
    """One with a secret of its own, which takes the place of `${credential}`."""

    auth: "httpx2.Auth | None" = None

    def __init__(self, name: str, config: ServerConfig, holder: str, vault: Vault | None) -> None:
        self.name, self.config, self.holder, self._vault = name, config, holder, vault
        self.slot = Slot(holder, name, _address_of(config))
        # The gateway's redactor is not told: an owner could then have any text struck out of everybody's messages.
        self._secrets: deque[str] = deque(maxlen=4)

    @property
    def remedy(self) -> str:
        return f'Store yours with PUT {self._route} and {{"secret": "..."}}, and never in a chat.'

    @property
    def _route(self) -> str:
        return f"/api/credentials/{quote(self.name)}"

    def lacking(self, reason: str) -> str:
        whose = "the gateway's" if self.holder == GATEWAY else "your own"
        return f"The server '{self.name}' needs {whose} credential, and {reason}. {self.remedy}"

    async def held(self) -> Held | None:
        return await self._vault.read(self.slot) if self._vault else None

    async def usable(self) -> str:
        """The credential as it now stands in the database, where another replica may have changed it."""
        if not (held := await self.held()):
            raise NoCredential(self.lacking("none is stored"))
        if held.value is None:
            raise NoCredential(self.lacking(f"the stored one can't be used, as {held.fault}"))
        return held.value

    async def open(self) -> ServerConfig:
        """The entry to connect with."""
        self.learn(secret := await self.usable())
        tables = {"env": self.config.env, "headers": self.config.headers}
        return self.config.model_copy(
            update={
                name: {key: value.replace(CREDENTIAL, secret) for key, value in table.items()}
                for name, table in tables.items()
            }
        )

    async def remove(self, by: str) -> None:
        assert self._vault
        await self._vault.remove(self.slot, by)

    def learn(self, secret: str) -> None:
        if len(secret) >= SHORTEST and secret not in self._secrets:
            self._secrets.append(secret)

    def mask(self, value: Any) -> Any:
        """Text or JSON from the server, without the secrets that it was sent."""
        if isinstance(value, dict):
            return {self.mask(key): self.mask(item) for key, item in value.items()}
        if isinstance(value, list):
            return [self.mask(item) for item in value]
        for secret in self._secrets if isinstance(value, str) else ():
            value = value.replace(secret, MASK)
        return value


async def account_at(entry: Entry, owner: str, vault: Vault | None) -> Account:
    """The one that this owner's calls are made with."""
    assert entry.config
    kind: type[Account] = Account
    if entry.config.oauth:
        kind = (await importing(lambda: import_module("app.tools.mcp.oauth"))).OAuthAccount
    return kind(entry.name, entry.config, owner if entry.config.personal else GATEWAY, vault)


def _address_of(config: ServerConfig) -> str:
    """Where a credential goes. A child process often has that from its environment."""
    if config.type != "stdio":
        return digest(config.url, bool(config.oauth))
    places = sorted((key, value) for key, value in config.env.items() if NAMES_A_PLACE.search(key) or "://" in value)
    return digest(config.command, config.args, places)
