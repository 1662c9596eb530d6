"""What a file is, going by its content."""

import re
from pathlib import PurePath
from typing import Literal

import chardet

from app.knowledge.working import WorkFailed

Kind = Literal["text", "image", "audio", "video"]

TEXT = re.compile(r"^text/|[/+-](json|xml|yaml|toml)$")
OFFICE = "application/vnd.openxmlformats-officedocument."
DOCX, XLSX = f"{OFFICE}wordprocessingml.document", f"{OFFICE}spreadsheetml.sheet"
PPTX, PDF, UNKNOWN = f"{OFFICE}presentationml.presentation", "application/pdf", "application/octet-stream"
ZIPPED = {
    ".docx": DOCX,
    ".xlsx": XLSX,
    ".pptx": PPTX,
    ".odt": "application/vnd.oasis.opendocument.text",
    ".epub": "application/epub+zip",
}
DOCUMENTS = {PDF, *ZIPPED.values()}
TEXTS = {".html": "text/html", ".htm": "text/html", ".csv": "text/csv", ".tsv": "text/csv", ".md": "text/markdown"}
BINARY = re.compile(r"\.(pdf|docx?|xlsx?|pptx?|png|jpe?g|gif|webp|mp[34]|wav)$", re.IGNORECASE)
# Those that people still save in. Among all that there are, a short text in Windows-1252 is often mistaken.
ENCODINGS = ("utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "cp932", "euc-jp", "gb18030", "big5", "cp949")
WINDOWS = ("cp1250", "cp1251", "cp1252", "cp1253", "cp1254", "cp1255", "cp1256", "cp874", "koi8-r")
NO_TEXT = "it has no text in it"
HEAD = 2**16


class Unreadable(WorkFailed):
    """Its text is the cause, to follow the file's name."""


def media_type_of(head: bytes, name: str, claimed: str = "") -> str:
    """The name and the claim only choose among types that look alike."""
    if not head:
        raise Unreadable("it is empty")
    found, suffix = chardet.detect(head[:HEAD])["mime_type"] or UNKNOWN, PurePath(name).suffix.lower()
    if found == "text/plain" or (found == UNKNOWN and b"\0" not in head[:HEAD]):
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
    encoding = chardet.detect(data, max_bytes=len(data), include_encodings=ENCODINGS + WINDOWS)["encoding"]
    return data.decode(encoding or "utf-8", "replace")
