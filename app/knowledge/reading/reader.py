"""Sends each kind of file its own way, to end as passages in its folder."""

import asyncio
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from pydantic_ai import BinaryContent, UserError
from pydantic_ai.exceptions import AgentRunError
from tinytag import TinyTag, TinyTagException

from app.core.errors import ModelError
from app.core.loading import importing
from app.core.settings import Settings
from app.core.tasks import together
from app.knowledge.reading.kinds import DOCUMENTS, NO_TEXT, TEXT, Unreadable, kind_of
from app.knowledge.reading.pieces import ORIGINAL, Piece
from app.knowledge.reading.video import SOUND, is_plain_file, take_apart
from app.knowledge.spec import DocumentsSpec, MediaSpec
from app.knowledge.workers import Workers
from app.knowledge.working import WorkFailed
from app.sandbox.process import Sandbox
from app.sandbox.spec import SandboxSpec

Describe = Callable[[BinaryContent], Awaitable[str]]
PICTURE, LOCAL = "picture.jpg", "whisper:"
KNOWN = "PDF, DOCX, XLSX, PPTX, ODT, EPUB, HTML, Markdown, CSV, text, images, audio and video"


@dataclass
class Reader:
    settings: Settings
    spec: DocumentsSpec
    media: MediaSpec
    sandbox_spec: SandboxSpec
    workers: Workers

    @property
    def _sandbox(self) -> Sandbox:
        return Sandbox(self.sandbox_spec.model_copy(update={"network": False}), self.settings.environment)

    def lacks(self, media_type: str) -> str | None:
        """What is not installed for this type."""
        if not (find_spec("kreuzberg") and find_spec("lancedb")):
            return "the libraries for documents have no build for this machine"
        if (kind := kind_of(media_type)) == "video" and not self._sandbox.has("ffmpeg"):
            return "it needs ffmpeg in the sandbox"
        if kind in ("audio", "video") and self.media.transcriber.startswith(LOCAL) and not find_spec("faster_whisper"):
            return "it must be transcribed, so install narthex[speech] or set media.transcriber"
        return None

    async def read(self, folder: Path, media_type: str, describe: Describe | None) -> int:
        """Gives the number of passages."""
        kind, pictures, told = kind_of(media_type), list[Piece](), list[Piece]()
        if kind == "text" and not (TEXT.search(media_type) or media_type in DOCUMENTS):
            raise Unreadable(f"it is {media_type}, or is encrypted or corrupt. What can be read is {KNOWN}")
        if lack := await asyncio.to_thread(self.lacks, media_type):
            raise Unreadable(lack)
        if kind == "image":
            await self._do("shrink", folder, PICTURE)
            pictures = [Piece("", picture=PICTURE)]
        elif kind == "audio":
            told = await self._transcribed(folder / ORIGINAL, media_type)
        elif kind == "video":
            pictures = await take_apart(self._sandbox, folder, self.media)
            told = await self._transcribed(folder / SOUND, "audio/mp4") if is_plain_file(folder / SOUND) else []
            (folder / SOUND).unlink(missing_ok=True)
        failures: list[ModelError] = []
        shown = await together((self._captioned(folder, piece, describe, failures) for piece in pictures), 4)
        told += [piece for piece in shown if piece.text]
        if count := await self._do(
            "read", folder, media_type, told, self.spec.passage_characters, self.spec.ocr_languages
        ):
            return int(count)
        undescribed = f", and no model could describe it. Set media.vision_model. {failures[0]}" if failures else ""
        raise Unreadable((("it has no speech in it" if kind in ("audio", "video") else NO_TEXT) + undescribed)[:600])

    async def _do(self, *job: object) -> Any:
        try:
            return await self.workers.do(self.spec.seconds, *job)
        except WorkFailed as cause:
            raise Unreadable(cause) from None

    async def _captioned(
        self, folder: Path, piece: Piece, describe: Describe | None, failures: list[ModelError]
    ) -> Piece:
        """With no caption it still has a passage, if it is to be shown or found by its pixels."""
        caption = ""
        try:
            if describe and not failures:
                data = await asyncio.to_thread((folder / str(piece.picture)).read_bytes)
                caption = await describe(BinaryContent(data, media_type="image/jpeg"))
        except ModelError as error:
            failures.append(error)
        needed = caption or not describe or self.media.image_embedder
        return piece._replace(text=f"[A picture] {caption}".strip() if needed else "")

    async def _transcribed(self, file: Path, media_type: str) -> list[Piece]:
        name, minutes = self.media.transcriber, self.media.minutes
        if await asyncio.to_thread(_seconds_of, file) > minutes * 60:
            raise Unreadable(f"it is over {minutes:g} minutes long")
        if name.startswith(LOCAL):
            job = "transcribe", file, name.removeprefix(LOCAL), self.settings.offline, minutes
            return [Piece(*piece) for piece in await self._do(*job)]
        audio = BinaryContent(await asyncio.to_thread(file.read_bytes), media_type=media_type)
        try:
            model = await importing(lambda: import_module("pydantic_ai.transcription").infer_transcription_model(name))
            return [Piece((await model.transcribe(audio)).text)]
        except (AgentRunError, UserError, ImportError, ValueError) as error:
            raise Unreadable(f"{name} could not transcribe it ({str(error)[:300]})") from None


def _seconds_of(file: Path) -> float:
    try:
        return TinyTag.get(file, tags=False).duration or 0
    except TinyTagException:
        return 0
