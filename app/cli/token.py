"""The token with which a command reaches a running gateway."""

from dotenv import dotenv_values

from app.core.errors import Unauthorized
from app.core.settings import Settings

WHERE = "Set NARTHEX_TOKEN, or NARTHEX_DATA_DIR to the gateway's data folder."


def token_for(settings: Settings) -> str:
    token = _found(settings)
    if not (token and token.isascii() and token.isprintable()):
        raise Unauthorized("The token is empty, or has letters that a header can't carry. Check NARTHEX_TOKEN.")
    return token


def _found(settings: Settings) -> str:
    if settings.token:
        return settings.token.get_secret_value().strip()
    try:
        # A command may be started in any project's folder, so its .env may not say where a token is sent.
        written = dotenv_values(settings.config_dir / ".env", encoding="utf-8-sig", interpolate=False)
        return (written.get("NARTHEX_TOKEN") or settings.token_path.read_text()).strip()
    except (OSError, ValueError):
        raise Unauthorized(f"No token. {WHERE}") from None
