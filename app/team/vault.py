"""Credentials for MCP servers, encrypted with the gateway's secret key."""

import os
import time
from base64 import b64decode, b64encode
from importlib import import_module
from typing import Any, NamedTuple

from app.core.encoding import dumps
from app.core.errors import Conflict
from app.core.loading import importing
from app.db import credentials
from app.db.database import Database
from app.db.writer import Write
from app.team.audit import Audit
from app.team.secret import Secret

GATEWAY = ""
"""The owner of what is nobody's own."""
NONCE_BYTES = 12


class Slot(NamedTuple):
    """Where a value is kept. It can't be read as that of any other slot."""

    owner: str
    server: str
    address: str = ""
    aside: str = ""
    """Names something that is kept beside the credential itself, such as a sign-in that is under way."""

    @property
    def row(self) -> dict[str, str]:
        return {"whose": self.owner, "at": f"{self.server}\n{self.aside}" if self.aside else self.server}


class Held(NamedTuple):
    sealed: str
    updated_at: float
    value: str | None
    fault: str | None = None
    """Why there is no value."""


class Vault:
    def __init__(self, db: Database, secret: Secret, audit: Audit) -> None:
        self._db, self._secret, self._audit = db, secret, audit
        self._key_id = secret.hash("vault key id")[:8]
        self.revisions = db.revisions
        self._aes: Any = None

    async def read(self, slot: Slot) -> Held | None:
        if not (row := await self._db.first(credentials.FIND, **slot.row)):
            return None
        key_id, _, text = row.sealed.partition(".")
        if key_id != self._key_id:
            fault = "it was encrypted with another secret key (NARTHEX_SECRET_KEY, or `secret` in the data folder)"
            return Held(row.sealed, row.updated_at, None, fault)
        cipher = await self._cipher()
        from cryptography.exceptions import InvalidTag  # here, as it has come with the cipher

        try:
            data = b64decode(text)
            value = cipher.decrypt(data[:NONCE_BYTES], data[NONCE_BYTES:], dumps(list(slot)).encode())
        except (InvalidTag, ValueError):
            return Held(row.sealed, row.updated_at, None, "it was stored for another address, or has been altered")
        return Held(row.sealed, row.updated_at, value.decode())

    async def holders(self, server: str) -> list[str]:
        """The owners who have a credential for it, the latest first."""
        return [row.owner for row in await self._db.read(credentials.HOLDERS, at=server) if row.owner != GATEWAY]

    async def put(self, slot: Slot, value: str, by: str) -> None:
        added = _adding(slot, await self._seal(slot, value))
        await self._write(slot, by, Write(credentials.DELETE, slot.row), added, stored=True)

    async def swap(self, slot: Slot, was: Held | None, value: str | None, by: str | None = None) -> bool:
        """Store or delete, unless someone has done so since `was` was read. With `by`, it is audited."""
        unchanged = slot.row | {"was": was and was.sealed}
        if value is None:
            write = Write(credentials.DELETE_UNCHANGED, unchanged, must_match=True)
        elif was:
            changed = {"sealed": await self._seal(slot, value), "updated_at": time.time()}
            write = Write(credentials.SWAP, unchanged | changed, must_match=True)
        else:
            write = _adding(slot, await self._seal(slot, value))
        return await self._commit(slot, by, write, stored=value is not None)

    async def remove(self, slot: Slot, by: str | None = None) -> bool:
        """Whether there was anything."""
        write = Write(credentials.DELETE, slot.row, must_match=True)
        return await self._commit(slot, by, write, stored=False)

    async def announce_erasure(self, owner: str) -> None:
        if self._db.shared:
            await self.revisions.write("credentials", [dumps([owner, None])])

    async def _commit(self, slot: Slot, by: str | None, write: Write, *, stored: bool) -> bool:
        try:
            await self._write(slot, by, write, stored=stored)
        except Conflict:
            return False
        return True

    async def _write(self, slot: Slot, by: str | None, *writes: Write, stored: bool) -> None:
        """What somebody does is audited, and is news to the other replicas. A refresh is neither."""
        if not by:
            return await self._db.write(*writes)
        kind = "credential_stored" if stored else "credential_deleted"
        told = self._audit.entry(kind, by, server=slot.server, owner=slot.owner or None)
        return await self.revisions.write("credentials", [dumps([slot.owner, slot.server])], *writes, told)

    async def _seal(self, slot: Slot, value: str) -> str:
        nonce = os.urandom(NONCE_BYTES)
        data = (await self._cipher()).encrypt(nonce, value.encode(), dumps(list(slot)).encode())
        return f"{self._key_id}.{b64encode(nonce + data).decode()}"

    async def _cipher(self) -> Any:
        if not self._aes:
            module = await importing(lambda: import_module("cryptography.hazmat.primitives.ciphers.aead"))
            self._aes = module.AESGCM(self._secret.derive("vault"))
        return self._aes


def _adding(slot: Slot, sealed: str) -> Write:
    row = {"owner": slot.owner, "server": slot.row["at"], "sealed": sealed, "updated_at": time.time()}
    return Write(credentials.ADD, row)
