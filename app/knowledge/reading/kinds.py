"""What a file is, going by its content."""

import re
from pathlib import PurePath
from typing import Literal

import chardet

Kind = Literal["text", "image", "audio", "video"]

TEXT = re.compile(r"^text/|[/+-](json|xml|yaml|toml)$")
OFFICE = "application/vnd.openxmlformats-officedocument."
XLSX, PDF, UNKNOWN = f"{OFFICE}spreadsheetml.sheet", "application/pdf", "application/octet-stream"
ZIPPED = {
    ".docx": f"{OFFICE}wordprocessingml.document",
    ".xlsx": XLSX,
    ".pptx": f"{OFFICE}presentationml.presentation",
    ".odt": "application/vnd.oasis.opendocument.text",
    ".epub": "application/epub+zip",
}
DOCUMENTS = {PDF, *ZIPPED.values()}
TEXTS = {".html": "text/html", ".htm": "text/html", ".csv": "text/csv", ".tsv": "text/csv", ".md": "text/markdown"}
BINARY = re.compile(r"\.(pdf|docx?|xlsx?|pptx?|png|jpe?g|gif|webp|mp[34]|wav)$", re.IGNORECASE)
ENCODINGS = ("utf-8", "utf-8-sig", "utf-16", "utf-16-le", "cp1252", "cp1251", "cp932", "gb18030", "cp949")
HEAD = 2**16


class Unreadable(Exception):
    """Its text is the cause, to follow the file's name."""


def media_type_of(head: bytes, name: str, claimed: str = "") -> str:
    """The name and the claim only choose among types that look alike."""
    if not head:
        raise Unreadable("it is empty")
    found, suffix = chardet.detect(head[:HEAD])["mime_type"] or UNKNOWN, PurePath(name).suffix.lower()
    if found == "text/plain" or (found == UNKNOWN and TEXT.search(claimed) and b"\0" not in head[:HEAD]):
        if BINARY.search(name) or claimed in DOCUMENTS:
            raise Unreadable(f"it is corrupt, or is not the {suffix or claimed} file that it claims to be")
        return TEXTS.get(suffix) or (claimed if TEXT.search(claimed) else "text/plain")
    if found == "application/zip":
        return ZIPPED.get(suffix) or (claimed if claimed in DOCUMENTS else found)
    if found in ("video/webm", "video/mp4") and claimed.startswith("audio/"):  # as a browser records it
        return found.replace("video", "audio")
    return found


def kind_of(media_type: str) -> Kind:
    kinds: tuple[Kind, ...] = "image", "audio", "video"
    return next((kind for kind in kinds if media_type.startswith(kind) and not TEXT.search(media_type)), "text")


def decoded(data: bytes) -> str:
    encoding = chardet.detect(data, max_bytes=len(data), include_encodings=ENCODINGS)["encoding"]
    return data.decode(encoding or "utf-8", "replace")
