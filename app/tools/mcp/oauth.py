"""An account that has its tokens by OAuth. The SDK does discovery, registration, PKCE and refreshing."""

from collections.abc import AsyncGenerator, Iterator
from contextlib import aclosing, contextmanager
from functools import cached_property, partial

import httpx2
from mcp.client import oauth as sdk

from app.core.errors import Invalid, NotFound, PeerError
from app.team.vault import GATEWAY, Vault
from app.tools.mcp.account import Account, NoCredential
from app.tools.mcp.config import ServerConfig
from app.tools.mcp.oauth_store import ASIDES, VaultStore
from app.tools.mcp.transports import OutOfScope, Refused

# The SDK makes a client for each request, and loading the certificates every time would hold up the event loop.
new_client = partial(httpx2.AsyncClient, verify=httpx2.create_ssl_context())


class OAuthAccount(Account):
    def __init__(self, name: str, config: ServerConfig, holder: str, vault: Vault | None) -> None:
        super().__init__(name, config, holder, vault)
        assert config.oauth and config.url
        self.spec, self._url, self._issuer = config.oauth, config.url, config.oauth.issuer
        self._user_id = f"owner {holder}"
        self.auth = Bearer(self)

    @property
    def remedy(self) -> str:
        who = "An operator must sign in" if self.holder == GATEWAY else "Sign in"
        return f"{who} at the URL that POST {self._route}/sign-in gives."

    async def usable(self) -> str:
        """Tokens are read anew for each request, so no connection depends on which they are."""
        if self.spec.interactive:
            status = sdk.StoredTokens.model_validate_json(await super().usable()).status
            if status.state != "authorized":
                raise NoCredential(self.lacking("the sign-in has expired"))
        return ""

    async def open(self) -> ServerConfig:
        await self.usable()
        return self.config

    async def begin(self, by: str, redirect_uri: str) -> str:
        """The URL at which to consent. Only `by` can finish what this begins."""
        with self._explained():
            return (await self.session.start_authorization(session_id=by, redirect_uri=redirect_uri)).url

    async def finish(self, by: str, callback_url: str) -> None:
        with self._explained():
            if (await self._app(by).finish_authorization(callback_url, user_id=self._user_id, session_id=by)).repeated:
                raise _no_sign_in()

    async def remove(self, by: str) -> None:
        """The tokens are revoked too, if their issuer allows."""
        assert self._vault
        for aside in ASIDES:
            await self._vault.remove(self.slot._replace(aside=aside))
        with self._explained():
            await self._app(by).auth(self._url, user_id=self._user_id).delete_tokens()
        await super().remove(by)  # one that can't be decrypted is not seen by the SDK

    def _app(self, by: str | None) -> sdk.OAuthApp:
        store = VaultStore(self._vault, self.slot, by) if self._vault else sdk.InMemoryOAuthStore()
        return sdk.OAuthApp("Narthex", store=store, server_settings=self._settings, http_client_factory=new_client)

    @cached_property
    def session(self) -> sdk.UserAuth:
        return self._app(None).auth(self._url, user_id=self._user_id)

    async def _settings(self, _context: sdk.AuthContext) -> sdk.ServerSettings:
        spec, client = self.spec, None
        settings = partial(sdk.ServerSettings, allow_insecure_http=spec.allow_insecure_http)
        if spec.client_id:
            if not self._issuer:  # other clients' files don't name it
                context = sdk.StepContext(server_url=self._url, settings=settings(), http_client_factory=new_client)
                self._issuer = (await sdk.OAuthSteps().discover(context)).authorization_server.issuer
            client = sdk.RegisteredClient(
                issuer=self._issuer, client_id=spec.client_id, client_secret=spec.client_secret
            )
        if not spec.interactive:
            return settings(client=client, grant=sdk.client_credentials, scopes=spec.scopes or [])
        # Each server has a redirect URI of its own all the same, though it is the query that differs.
        return settings(client=client, issuer=self._issuer, scopes=spec.scopes, allow_fixed_redirect_uri=True)

    @contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            yield
        except sdk.AuthorizationFailedError as error:
            if error.reason in ("unknown_state", "wrong_user", "wrong_session"):
                raise _no_sign_in() from None
            raise Invalid(f"{error}. {self.remedy}") from None
        except sdk.OAuthError as error:
            raise PeerError(f"The server '{self.name}' can't be signed in to: {_reason(error)}.") from None


class Bearer(httpx2.Auth):
    """Reports the SDK's failures as ones to connect, since the request was not sent or was turned away unread."""

    def __init__(self, account: OAuthAccount) -> None:
        self._account = account

    async def async_auth_flow(self, request: httpx2.Request) -> AsyncGenerator[httpx2.Request, httpx2.Response]:
        account = self._account
        try:
            async with aclosing(account.session.async_auth_flow(request)) as flow:
                attempt = await anext(flow)
                while header := attempt.headers.get("authorization"):
                    account.learn(header.removeprefix("Bearer "))
                    attempt = await flow.asend((yield attempt))
        except StopAsyncIteration:
            return
        except sdk.OAuthError as error:
            if "insufficient_scope" in (error.reason, error.error_code):
                remedy = account.remedy if account.spec.interactive else ""
                raise OutOfScope(f"It needs a scope that `oauth.scopes` in mcp.json must add. {remedy}") from None
            if account.spec.interactive and isinstance(error, sdk.AuthorizationRequiredError):
                raise Refused(account.lacking("the sign-in is no longer accepted")) from None
            raise httpx2.ConnectError(f"no OAuth token: {_reason(error)}") from None
        raise Refused(account.lacking("none is stored"))  # the SDK would go on without one


def _no_sign_in() -> NotFound:
    return NotFound("You began no such sign-in, or it is over. If someone sent you the link, don't pass this one on.")


def _reason(error: sdk.OAuthError) -> str:
    """Some of the SDK's advice is for programmers."""
    if isinstance(error, sdk.PreRegistrationRequiredError):
        return f"register a client with {error.issuer} for {error.redirect_uri}, and set `oauth.clientId` in mcp.json"
    if error.reason == "insecure_server_url":
        return "it and NARTHEX_PUBLIC_URL must be HTTPS or on loopback, unless `oauth.allowInsecureHttp` is set"
    return str(error)
