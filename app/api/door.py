"""Works out whose a credential is: the admin's token, a key, an identity provider's token, or a session's cookie."""

import hmac
from importlib import import_module
from typing import TYPE_CHECKING

from starlette.datastructures import Headers
from starlette.requests import cookie_parser

from app.core.errors import Unauthorized
from app.core.identity import OPERATOR
from app.core.loading import importing
from app.runtime.runtime import Runtime
from app.team.keys import Credential, Kind

if TYPE_CHECKING:
    from app.team.oidc import Issuer

OF_THE_TOKEN = "token:"


class Door:
    def __init__(self, runtime: Runtime, token: str) -> None:
        self._library, self._keys, self._token = runtime.library, runtime.team.keys, token.encode()
        self.admin = Credential(OPERATOR._replace(source=OF_THE_TOKEN + runtime.team.secret.hash("token", token)))
        self._issuer: Issuer | None = None
        self.cookie = f"narthex_{runtime.team.secret.hash('cookie')[:8]}"
        """A browser gives a host's cookies to all of its ports, so each gateway names its own."""

    async def check(self, headers: Headers, *, own_page: bool) -> Credential:
        scheme, _, token = headers.get("authorization", "").partition(" ")
        if scheme.lower() == "bearer":
            return await self.check_token(token.strip())
        if own_page and (session := cookie_parser(headers.get("cookie", "")).get(self.cookie)):
            if credential := await self._issued("session", session):
                return credential
            raise Unauthorized("The session has ended. Sign in again.")
        raise Unauthorized(
            "Send 'Authorization: Bearer <token>'. It is a key, or NARTHEX_TOKEN, or in the data folder's `token`."
        )

    async def check_token(self, token: str) -> Credential:
        if hmac.compare_digest(token.encode("latin-1", "replace"), self._token):
            return self.admin
        if credential := await self._issued("key", token):
            return credential
        if token.count(".") == 2 and (spec := self._library.catalog.config.oidc):
            if not self._issuer or self._issuer.spec != spec:
                self._issuer = (await importing(lambda: import_module("app.team.oidc"))).Issuer(spec)
            assert self._issuer
            return self._of_a_tenant(await self._issuer.verify(token))
        raise Unauthorized("The token is wrong, or it has expired or been revoked.")

    async def _issued(self, kind: Kind, token: str) -> Credential | None:
        credential = await self._keys.find(kind, token)
        if not credential or (
            credential.identity.source.startswith(OF_THE_TOKEN) and credential.identity != self.admin.identity
        ):
            return None
        return self._of_a_tenant(credential)

    def _of_a_tenant(self, credential: Credential) -> Credential:
        if not self._library.has_tenant(tenant := credential.identity.tenant):
            raise Unauthorized(f"This is a credential of the tenant '{tenant}', which is not in narthex.yaml.")
        return credential

    async def new_code(self) -> str:
        """It signs the admin in, once and soon, so that the token itself is in no link and no log."""
        return (await self._keys.derive("code", self.admin))[0]

    async def sign_in(self, token: str) -> Credential:
        if await self._issued("code", token) and await self._keys.end(token):
            return self.admin
        return await self.check_token(token)
