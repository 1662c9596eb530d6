"""Verifies an identity provider's bearer tokens against the keys that it publishes."""

import asyncio
import time
from typing import Any
from urllib.parse import quote

import httpx2
import jwt
from cachetools import TTLCache

from app.core.errors import Unauthorized, Unavailable
from app.core.identity import DEFAULT_TENANT, Identity, Role, owner_in
from app.team.keys import Credential
from app.team.spec import OidcSpec

# With a symmetric one, the published key itself could sign a token.
ALGORITHMS = [*(f"{family}{bits}" for family in ("RS", "PS", "ES") for bits in (256, 384, 512)), "EdDSA"]
MOST_FIRST: tuple[Role, ...] = ("admin", "approver", "user", "agent", "monitor")
SKEW_SECONDS = 30
TIMEOUT_SECONDS = 10
TRUSTED_SECONDS = 60


class Issuer:
    def __init__(self, spec: OidcSpec) -> None:
        self.spec = spec
        self._keys: jwt.PyJWKClient | None = None
        self._verified: TTLCache[str, Credential] = TTLCache(10_000, TRUSTED_SECONDS)
        self._verifying = asyncio.Lock()
        """So that a provider which hangs holds up one thread, and not all of them."""

    async def verify(self, token: str) -> Credential:
        if not (credential := self._verified.get(token)):
            async with self._verifying:
                credential = self._verified[token] = self._credential(await asyncio.to_thread(self._claims, token))
        if credential.expires_at <= time.time():
            raise Unauthorized("The token has expired.")
        return credential

    def _claims(self, token: str) -> dict[str, Any]:
        spec = self.spec
        try:
            jwt.get_unverified_header(token)  # so that nothing is fetched for what isn't a token at all
            self._keys = self._keys or jwt.PyJWKClient(self._keys_url(), timeout=TIMEOUT_SECONDS)
            key = self._keys.get_signing_key_from_jwt(token)
            checks: Any = {"audience": spec.audience, "issuer": spec.issuer, "options": {"require": ["exp"]}}
            return jwt.decode(token, key, ALGORITHMS, leeway=SKEW_SECONDS, **checks)
        except (jwt.PyJWKClientConnectionError, jwt.PyJWKSetError, httpx2.HTTPError, LookupError, ValueError) as error:
            raise Unavailable(f"The keys of {spec.issuer} can't be fetched ({type(error).__name__}).") from None
        except jwt.PyJWTError as error:
            raise Unauthorized(f"The token was not accepted: {str(error)[:200]}.") from None

    def _keys_url(self) -> str:
        if self.spec.jwks_url:
            return str(self.spec.jwks_url)
        discovery = f"{self.spec.issuer.rstrip('/')}/.well-known/openid-configuration"
        return str(httpx2.get(discovery, timeout=TIMEOUT_SECONDS).raise_for_status().json()["jwks_uri"])

    def _credential(self, claims: dict[str, Any]) -> Credential:
        spec = self.spec
        tenant = _name_in(claims, spec.tenant_claim) if spec.tenant_claim else DEFAULT_TENANT
        if spec.owner_claim == "email" and claims.get("email_verified") in (False, "false"):
            raise Unauthorized("The token's e-mail address is not verified.")
        # With the prefix, nobody becomes the owner of a key, or the admin, by choosing a name at the provider.
        owner = owner_in(tenant, f"oidc:{_name_in(claims, spec.owner_claim)}")
        held = _claim(claims, spec.role_claim)
        groups = held if isinstance(held, list) else [held, *str(held).split()]
        roles = [role for group, role in spec.roles.items() if group in groups]
        identity = Identity(owner, min(roles, key=MOST_FIRST.index, default="user"), spec.issuer)
        return Credential(identity, float(claims["exp"]) + SKEW_SECONDS)


def _claim(claims: Any, path: str) -> Any:
    """By its name, which may be a URL, or by a path such as `realm_access.roles`."""
    if path in claims:
        return claims[path]
    for key in path.split("."):
        claims = claims.get(key) if isinstance(claims, dict) else None
    return claims


def _name_in(claims: dict[str, Any], path: str) -> str:
    if not isinstance(value := _claim(claims, path), str | int) or value == "":
        raise Unauthorized(f"The token has no '{path}' claim.")
    return quote(str(value), safe="@+:|", errors="backslashreplace")
