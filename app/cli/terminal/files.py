"""Files to send with a message, and the @mentions that name them."""

import mimetypes
import os
import re
import sys
from base64 import b64encode
from contextlib import nullcontext
from pathlib import Path

from app.core.encoding import Json, well_formed
from app.core.errors import Invalid, TooLarge

# Only at the start of a word, which the @ of an e-mail address is not.
START = r"(?<![^\s(\[])@"
MENTION = re.compile(START + r"""(?:"([^"\n]+)"|'([^'\n]+)'|((?:\\.|\S)+))""")
PUNCTUATION = ".,;:!?)]'\""


def unescaped(path: str) -> str:
    return re.sub(r"\\(.)", r"\1", path)


def escaped(path: str) -> str:
    return re.sub(r"""[\s\\"']""", r"\\\g<0>", path)


def expanded(path: str) -> Path:
    return Path(os.path.expanduser(path))  # noqa: PTH111  # Path's own raises on a user that doesn't exist


def mentioned(text: str) -> list[Path]:
    """The files that exist. Any other @word is only a word."""
    found = []
    for double, single, bare in MENTION.findall(text):
        name = double or single or unescaped(bare)
        # What ends the sentence is not part of the name, unless there is such a file.
        ends = range(len(name), max(len(name.rstrip(PUNCTUATION)) - 1, 0), -1)
        found += [path for end in ends if os.path.isfile(path := expanded(name[:end]))][:1]  # noqa: PTH113
    return list(dict.fromkeys(found))


def attachment(path: Path | None, most: int) -> Json:
    """Of stdin, if there is no path. `most` is the size of the largest request."""
    name, room = well_formed(path.name) if path else "stdin", most * 3 // 4
    try:
        with path.open("rb") if path else nullcontext(sys.stdin.buffer) as file:
            data = file.read(room + 1)
    except OSError as error:
        raise Invalid(f"{path or name} can't be read: {error.strerror}.") from None
    if not data:
        raise Invalid(f"{path or name} is empty.")
    if len(data) > room:
        raise TooLarge(f"{path or name} is too large to send. The limit is NARTHEX_MAX_REQUEST_BYTES.")
    return {"name": name, "media_type": _media_type(name, data), "data": b64encode(data).decode()}


def _media_type(name: str, data: bytes) -> str:
    guess = mimetypes.guess_type(name)[0]
    if b"\0" in data[:8192]:
        return guess or "application/octet-stream"
    # The tables take TypeScript for video, and know few other kinds of source.
    return guess if guess and not guess.startswith("video/") else "text/plain"
