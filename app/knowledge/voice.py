"""Speaks a text, with Piper or with a server that has OpenAI's speech API."""

import asyncio
import sys
import tempfile
from asyncio.subprocess import DEVNULL, PIPE
from importlib import import_module
from pathlib import Path

from pydantic_ai import BinaryContent

from app.core.errors import ConfigError, Invalid, ModelError
from app.core.loading import importing
from app.core.settings import Settings

LONGEST, AT_A_TIME = 20_000, 4000  # characters. OpenAI takes 4,096.


class Voice:
    def __init__(self, settings: Settings) -> None:
        self._settings, self._turns = settings, asyncio.Semaphore(2)
        self.name: str | None = None

    async def speak(self, markdown: str) -> BinaryContent:
        if not self.name:
            raise ConfigError("No voice is configured. Set media.voice in narthex.yaml.")
        if not 0 < len(markdown.strip()) <= LONGEST:
            raise Invalid(f"text: what is to be spoken must have 1 to {LONGEST} characters.")
        provider, _, name = self.name.partition(":")
        text = markdown.translate(dict.fromkeys(map(ord, "*#`")))
        async with self._turns:
            return await (self._piper if provider == "piper" else self._openai)(name, text)

    async def _piper(self, model: str, text: str) -> BinaryContent:
        with tempfile.TemporaryDirectory() as folder:
            options = (
                "--model",
                self._settings.config_dir / model,
                "--output-file",
                (file := Path(folder, "speech.wav")),
            )
            process = await asyncio.create_subprocess_exec(
                *(sys.executable, "-P", "-X", "utf8", "-m", "piper", *options),
                stdin=PIPE,
                stdout=DEVNULL,
                stderr=PIPE,
                env={"ORT_DISABLE_TELEMETRY": "1"},
            )
            try:
                _, complaint = await process.communicate(text.encode(errors="replace"))
            finally:
                if process.returncode is None:
                    process.kill()
            if process.returncode:
                last = complaint.decode(errors="replace").strip().rpartition("\n")[2]
                raise ModelError(f"Piper failed. It needs narthex[voice], and a voice's .onnx and .json files: {last}")
            return BinaryContent(await asyncio.to_thread(file.read_bytes), media_type="audio/wav", identifier=file.name)

    async def _openai(self, name: str, text: str) -> BinaryContent:
        openai, splitter = await importing(lambda: [*map(import_module, ("openai", "semantic_text_splitter"))])
        model, _, voice = name.rpartition(":")
        try:
            async with await importing(openai.AsyncOpenAI) as client:
                parts = [
                    (
                        await client.audio.speech.create(model=model, voice=voice, input=part, response_format="mp3")
                    ).content
                    for part in splitter.TextSplitter(AT_A_TIME).chunks(text)
                ]
        except openai.OpenAIError as error:
            status = getattr(error, "status_code", type(error).__name__)
            raise ModelError(
                f"The voice failed: {status}. Check media.voice, OPENAI_API_KEY and OPENAI_BASE_URL."
            ) from None
        return BinaryContent(b"".join(parts), media_type="audio/mpeg", identifier="speech.mp3")
