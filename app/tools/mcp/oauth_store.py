"""Keeps one account's OAuth state in the vault, where every replica finds it."""

import json
import time
from dataclasses import dataclass

from mcp.client.oauth import StoreKey

from app.core.encoding import dumps
from app.team.vault import Held, Slot, Vault

TOKENS = "tokens"
ASIDES = ("pending_authorization", "registration")


@dataclass
class VaultStore:
    """It has one row for each kind of value, so a new sign-in replaces the one before and nothing piles up."""

    vault: Vault
    slot: Slot
    by: str | None = None
    """Who is changing the tokens. A refresh is nobody's doing."""

    async def get(self, key: StoreKey, /) -> str | None:
        return _value(key, await self.vault.read(self._slot(key)))

    async def compare_and_set(self, key: StoreKey, expected: str | None, value: str | None, ttl: int | None, /) -> bool:
        held = await self.vault.read(slot := self._slot(key))
        if _value(key, held) != expected:
            return False
        if key.kind == TOKENS:
            return await self.vault.swap(slot, held, value, self.by)
        return await self.vault.swap(slot, held, value and dumps([str(key), ttl and time.time() + ttl, value]))

    def _slot(self, key: StoreKey) -> Slot:
        return self.slot if key.kind == TOKENS else self.slot._replace(aside=key.kind)


def _value(key: StoreKey, held: Held | None) -> str | None:
    if not (held and held.value) or key.kind == TOKENS:
        return held.value if held else None
    name, expiry, value = json.loads(held.value)
    return value if name == str(key) and not (expiry and expiry <= time.time()) else None
