"""The `oauth` part of an entry in `mcp.json`."""

from typing import Annotated, Any, Literal

from pydantic import BaseModel, BeforeValidator, Field, model_validator

from app.core.encoding import Json

SPELLINGS = {
    "clientid": "client_id",
    "clientsecret": "client_secret",
    "scope": "scopes",
    "granttype": "grant",
    "allowinsecurehttp": "allow_insecure_http",
}

Scopes = Annotated[list[str], BeforeValidator(lambda value: value.split() if isinstance(value, str) else value)]


class OAuthSpec(BaseModel, frozen=True, coerce_numbers_to_str=True):
    """Keys that only other clients need, such as the port of their callback, are ignored."""

    grant: Literal["authorization_code", "client_credentials"] = "authorization_code"
    shared: bool = False
    client_id: str | None = None
    client_secret: str | None = Field(None, repr=False)
    issuer: str | None = None
    scopes: Scopes | None = None
    allow_insecure_http: bool = False

    @model_validator(mode="after")
    def _has_its_client(self) -> "OAuthSpec":
        if not self.interactive and not (self.client_id and self.client_secret):
            raise ValueError("client_credentials needs `clientId` and `clientSecret`")
        return self

    @property
    def interactive(self) -> bool:
        return self.grant == "authorization_code"


def oauth_in(entry: Json) -> Json | None:
    """In our spelling, or None if the entry has no use for it."""
    written: Any = entry.get("oauth")
    if written is None and isinstance(auth := entry.get("auth"), dict) and "CLIENT_ID" in auth:
        written = auth
    elif written is True or (written is None and entry.get("auth") == "oauth"):
        written = {}
    headers = entry.get("headers")
    has_token = isinstance(headers, dict) and "authorization" in map(str.lower, headers)
    if not isinstance(written, dict) or written.get("enabled") is False or has_token or entry["type"] == "stdio":
        return None
    plain = {key.lower().replace("_", ""): value for key, value in written.items() if value not in (None, "")}
    return {SPELLINGS.get(key, key): value for key, value in plain.items()}
