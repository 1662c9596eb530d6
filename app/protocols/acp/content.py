"""ACP's content blocks, in and out."""

from collections.abc import Iterator, Sequence
from typing import Any

from acp import schema as acp
from pydantic_ai import BinaryContent, ModelResponse
from pydantic_ai.messages import UserContent

from app.api.files import attachment
from app.core.encoding import Json, dumps, well_formed
from app.core.errors import Invalid
from app.core.messages import Message, ToolStatus
from app.core.outputs import caption


def message_from(blocks: Sequence[Any]) -> Message:
    message = Message.user([item for n, block in enumerate(blocks) if (item := _item(f"prompt.{n}", block))])
    if not (message.text.strip() or message.files):
        raise Invalid("prompt: say something, or attach a file.")
    return message


def _item(field: str, block: Any) -> UserContent:
    match block:
        case acp.ImageContentBlock() | acp.AudioContentBlock():
            return attachment(field, block.data, block.mime_type)
        case acp.EmbeddedResourceContentBlock(resource=acp.BlobResourceContents() as blob):
            return attachment(field, blob.blob, blob.mime_type or "", blob.uri.rpartition("/")[2] or None)
        case acp.EmbeddedResourceContentBlock(resource=acp.TextResourceContents() as file):
            return well_formed(f"<file uri={dumps(file.uri)}>\n{file.text}\n</file>")
        case acp.ResourceContentBlock():
            return well_formed(f"[{block.name}]({block.uri})")
    return well_formed(block.text)


def text(words: str) -> acp.TextContentBlock:
    return acp.TextContentBlock(type="text", text=words)


def said(message_id: str, words: str) -> acp.AgentMessageChunk:
    return acp.AgentMessageChunk(session_update="agent_message_chunk", message_id=message_id, content=text(words))


def thought(message_id: str, words: str) -> acp.AgentThoughtChunk:
    return acp.AgentThoughtChunk(session_update="agent_thought_chunk", message_id=message_id, content=text(words))


def call_started(id: str, tool: str, arguments: Json) -> acp.ToolCallStart:
    return acp.ToolCallStart(
        session_update="tool_call", tool_call_id=id, title=tool, status="pending", raw_input=arguments
    )


def call_ended(id: str, status: ToolStatus, content: str) -> acp.ToolCallProgress:
    return acp.ToolCallProgress(
        session_update="tool_call_update",
        tool_call_id=id,
        status="completed" if status == "success" else "failed",
        content=[acp.ContentToolCallContent(type="content", content=text(content))],
    )


def replayed(message: Message) -> Iterator[Any]:
    if message.role == "tool":
        yield call_ended(message.notes["call_id"], message.notes["status"], message.text)
    elif message.role == "user":
        for item in message.content:
            yield acp.UserMessageChunk(session_update="user_message_chunk", message_id=message.id, content=_block(item))
    elif isinstance(message.body, ModelResponse):
        if message.thinking:
            yield thought(message.id, message.thinking)
        if message.text:
            yield said(message.id, message.text)
        for id, part in message.calls.items():
            yield call_started(id, part.tool_name, part.args_as_dict())


def _block(item: UserContent) -> acp.ImageContentBlock | acp.TextContentBlock:
    if isinstance(item, BinaryContent) and item.is_image:
        return acp.ImageContentBlock(type="image", data=item.base64, mime_type=item.media_type)
    return text(caption(item))
