"""Files that come with a message."""

import binascii
import re

from pydantic_ai import BinaryContent

from app.core.errors import Invalid


def attachment(field: str, encoded: str, media_type: str, name: str | None = None) -> BinaryContent:
    """From base64, or from the `data:` URL that a browser's FileReader gives."""
    if encoded.startswith("data:"):
        head, _, encoded = encoded.partition(",")
        media_type = media_type or head.removeprefix("data:")
    try:
        data = binascii.a2b_base64("".join(encoded.split()), strict_mode=True)
    except ValueError:
        raise Invalid(f"{field}: the data is not base64.") from None
    return checked_file(field, data, media_type, name)


def inline_attachment(field: str, url: str, media_type: str = "", name: str | None = None) -> BinaryContent:
    if not url.startswith("data:"):
        raise Invalid(f"{field}: send the file's data. The gateway fetches no URL for a client.")
    return attachment(field, url, media_type, name)


def checked_file(field: str, data: bytes, media_type: str, name: str | None) -> BinaryContent:
    media_type = media_type.partition(";")[0].strip().lower()
    if not re.fullmatch(r"[\w.+-]+/[\w.+-]+", media_type):
        raise Invalid(f"{field}: give its media type, such as image/png.")
    if not data:
        raise Invalid(f"{field}: the file is empty.")
    return BinaryContent(data, media_type=media_type, identifier=name)
