"""Reads a request. Its client holds the history and no ids, so a chat is known by a hash of what was said."""

from collections.abc import Iterator
from functools import cached_property
from hashlib import sha256
from typing import Any, Literal

from pydantic import BaseModel, Field
from pydantic_ai.messages import UserContent

from app.api.files import inline_attachment
from app.core.encoding import Json, digest, dumps, plain, well_formed
from app.core.errors import Invalid
from app.core.messages import Message
from app.core.run import Frontend


class Image(BaseModel):
    url: str


class Audio(BaseModel):
    data: str
    format: str


class File(BaseModel):
    file_data: str
    filename: str | None = Field(None, max_length=256)


class Part(BaseModel):
    type: Literal["text", "refusal", "image_url", "input_audio", "file"]
    text: str = ""
    image_url: Image | None = None
    input_audio: Audio | None = None
    file: File | None = None

    def content(self, field: str) -> UserContent:
        if self.image_url:
            return inline_attachment(f"{field}.image_url", self.image_url.url)
        if audio := self.input_audio:
            media_type = f"audio/{audio.format.replace('mp3', 'mpeg')}"
            return inline_attachment(f"{field}.input_audio", f"data:{media_type};base64,{audio.data}")
        if self.file:
            return inline_attachment(f"{field}.file", self.file.file_data, name=self.file.filename)
        if self.type not in ("text", "refusal"):
            raise Invalid(f"{field}.{self.type}: it is missing.")
        return well_formed(self.text)


class Said(BaseModel):
    role: Literal["system", "developer", "user", "assistant", "tool"]
    content: str | list[Part] | None = None
    tool_call_id: str | None = Field(None, max_length=256)

    @property
    def text(self) -> str:
        content = self.content or ""
        return well_formed(content if isinstance(content, str) else "\n".join(p.text for p in content if p.text))

    @property
    def identity(self) -> list[Any]:
        files = [p.image_url or p.input_audio or p.file for p in self.content] if isinstance(self.content, list) else []
        # Hashed here, as a hash of JSON would encode each file twice more.
        return [self.role, self.text.strip(), *(sha256(dumps(file).encode()).hexdigest() for file in files if file)]

    def message(self, position: int) -> Message:
        if self.role == "assistant":
            return Message.assistant(self.text)
        if not isinstance(self.content, list):
            return Message.user(self.text)
        return Message.user([part.content(f"messages.{position}.content.{n}") for n, part in enumerate(self.content)])


class Function(BaseModel):
    name: str
    description: str | None = None
    parameters: Json | None = None


class Tool(BaseModel):
    type: Literal["function"]
    function: Function


class StreamOptions(BaseModel):
    include_usage: bool | None = None


class Completion(BaseModel):
    """Sampling settings are the agent's own, so those of the request are passed over."""

    model: str = Field(max_length=256, description="An agent's name.")
    messages: list[Said] = Field(min_length=1)
    stream: bool | None = None
    stream_options: StreamOptions | None = None
    tools: list[Tool] | None = None
    tool_choice: Any = None
    response_format: Json | None = None
    n: Literal[1] | None = None
    user: str | None = None

    model_config = {
        "json_schema_extra": {"examples": [{"model": "assistant", "messages": [{"role": "user", "content": "Hi"}]}]}
    }

    @cached_property
    def _answered(self) -> int:
        """How many messages there are up to the assistant's last."""
        return max((n + 1 for n, said in enumerate(self.messages) if said.role == "assistant"), default=0)

    def _spoken(self, start: int, stop: int | None) -> Iterator[Message]:
        for position, said in list(enumerate(self.messages))[start:stop]:
            if said.role in ("user", "assistant") and (
                (message := said.message(position)).text.strip() or message.files
            ):
                yield message

    def earlier(self) -> Iterator[Message]:
        return self._spoken(0, self._answered)

    @cached_property
    def new(self) -> list[Message]:
        return list(self._spoken(self._answered, None))

    def question(self) -> list[Message]:
        if not self.new:
            raise Invalid(
                "messages: they must end in a user message, or in the result of a call that this server made."
            )
        return self.new

    def results(self) -> list[tuple[int, Said]]:
        """The tool results since the assistant last spoke."""
        return [item for item in list(enumerate(self.messages))[self._answered :] if item[1].role == "tool"]

    @property
    def last_answer(self) -> str | None:
        return self.messages[self._answered - 1].text if self._answered else None

    def history_hash(self, whose: list[str | None], *, answered: bool = False) -> str:
        """Of the history up to its last question, or up to the last that has an answer.

        System messages are left out, since clients put the time and search results in them.
        """
        messages = self.messages[: self._answered] if answered else self.messages
        stop = max((n + 1 for n, said in enumerate(messages) if said.role == "user"), default=0)
        return digest(
            self.user, whose, [said.identity for said in messages[:stop] if said.role in ("user", "assistant")]
        )

    @property
    def instructions(self) -> list[str]:
        texts = [said.text for said in self.messages if said.role in ("system", "developer")]
        if self.response_format and self.response_format.get("type") != "text":
            texts.append(f"Reply with JSON alone, in this format: {dumps(self.response_format)}")
        return texts

    def frontend(self) -> Frontend:
        functions = [tool.function for tool in self.tools or () if self.tool_choice != "none"]
        tools = [function.model_dump() | {"description": function.description or ""} for function in functions]
        return Frontend(plain(tools), [{"description": "Instructions", "value": text} for text in self.instructions])
