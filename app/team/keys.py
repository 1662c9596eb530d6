"""Keys, and the sessions and sign-in codes that stand in for a credential. Only their hashes are stored."""

import hashlib
import math
import secrets
import time
from collections.abc import Sequence
from contextlib import suppress
from typing import Any, Literal, NamedTuple

from cachetools import TTLCache
from sqlalchemy import Row

from app.core.encoding import Json, new_id
from app.core.errors import Conflict, NotFound
from app.core.identity import Identity
from app.db import keys
from app.db.database import Database
from app.db.writer import Write
from app.team.audit import Audit

Kind = Literal["key", "session", "code"]

PREFIX = "nx_"
LIFETIMES = {"session": 14 * 86_400, "code": 15 * 60}
TRUSTED_SECONDS = 1  # how long another replica may take to honour a revocation


class Credential(NamedTuple):
    identity: Identity
    expires_at: float = math.inf


def _hash(token: str) -> str:
    """A slow hash would add nothing, as a token is 256 random bits."""
    return hashlib.sha256(token.encode(errors="replace")).hexdigest()


class Keys:
    def __init__(self, db: Database, audit: Audit) -> None:
        self._db, self._audit = db, audit
        self._recent: TTLCache[str, Row[Any]] = TTLCache(10_000, TRUSTED_SECONDS)

    async def create(self, by: Identity, identity: Identity, seconds: float | None) -> Json:
        """Its row, with the `key` that will never be shown again."""
        token, row = _issue("key", identity, None, seconds and time.time() + seconds)
        told = {"key_id": row["id"], "owner": identity.owner, "role": identity.role, "expires_at": row["expires_at"]}
        await self._db.write(Write(keys.ADD, row), self._audit.entry("key_created", by.owner, **told))
        return row | {"key": token}

    async def listed(self, by: Identity, after: str, limit: int) -> Sequence[Row[Any]]:
        return await self._db.read(keys.listed(by.reach, after, limit))

    async def revoke(self, by: Identity, id: str) -> None:
        """With the sessions that were opened with it."""
        if not (row := await self._db.first(keys.FIND, id=id)) or not by.administers(row.owner):
            raise NotFound(f"No key '{id[:100]}'. GET /api/keys lists them.")
        with suppress(Conflict):  # it is revoked already
            await self._db.write(
                Write(keys.REVOKE, {"key": id, "revoked_at": time.time()}, must_match=True),
                self._audit.entry("key_revoked", by.owner, key_id=id, owner=row.owner),
            )
        self.forget()

    def forget(self) -> None:
        self._recent.clear()

    async def derive(self, kind: Kind, credential: Credential) -> tuple[str, float]:
        """A token that is no better than the credential, and when it expires."""
        now = time.time()
        expiry = min(credential.expires_at, now + LIFETIMES[kind])
        token, row = _issue(kind, credential.identity, credential.identity.source, expiry)
        await self._db.write(Write(keys.SWEEP, {"now": now}), Write(keys.ADD, row))
        return token, expiry

    async def find(self, kind: Kind, token: str) -> Credential | None:
        if not token.startswith(PREFIX):
            return None
        if not (row := self._recent.get(hash := _hash(token))) and (
            row := await self._db.first(keys.BY_HASH, hash=hash)
        ):
            self._recent[hash] = row
        if not row or row.kind != kind or row.revoked_at or (row.expires_at or math.inf) <= time.time():
            return None
        return Credential(Identity(row.owner, row.role, row.parent or row.id), row.expires_at or math.inf)

    async def end(self, token: str) -> bool:
        """Whether it was a session or a code that had not been ended yet."""
        try:
            await self._db.write(Write(keys.END, {"of": _hash(token)}, must_match=True))
        except Conflict:
            return False
        self.forget()
        return True


def _issue(kind: Kind, identity: Identity, parent: str | None, expires_at: float | None) -> tuple[str, Json]:
    token = PREFIX + secrets.token_urlsafe(32)
    row = {
        "id": new_id(),
        "hash": _hash(token),
        "kind": kind,
        "parent": parent,
        "owner": identity.owner,
        "role": identity.role,
    }
    return token, row | {"created_at": time.time(), "expires_at": expires_at}
