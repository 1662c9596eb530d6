"""Translates what a server sends during a call: its result, its questions, and its requests for a model."""

import base64
from typing import Any

import mcp_types as mcp
from pydantic_ai import BinaryContent, ToolFailed
from pydantic_ai.messages import ModelMessage, ModelRequest, ModelResponse, SystemPromptPart, TextPart, UserPromptPart

from app.core.encoding import Json, dumps
from app.core.questions import Question
from app.core.run import Run
from app.tools.tool import Invocation, Sampler


def content_of(result: mcp.CallToolResult) -> Any:
    items = [_item(block) for block in result.content]
    if not items and result.structured_content is not None:
        items = [dumps(result.structured_content)]
    text = "\n".join(item for item in items if isinstance(item, str))
    if result.is_error:
        raise ToolFailed(text or "The tool failed and gave no reason.")
    return text if all(isinstance(item, str) for item in items) else items


def _item(block: Any) -> str | BinaryContent:
    match block:
        case mcp.TextContent() | mcp.TextResourceContents():
            return block.text
        case mcp.EmbeddedResource():
            return _item(block.resource)
        case mcp.ImageContent(data=data) | mcp.AudioContent(data=data) | mcp.BlobResourceContents(blob=data):
            file = BinaryContent(base64.b64decode(data), media_type=block.mime_type or "application/octet-stream")
            if file.media_type.startswith("text/"):
                return file.data.decode(errors="replace")
            readable = file.is_image or file.is_audio or file.is_document
            return file if readable else f"[{len(file.data)} bytes of {file.media_type}]"
    return str(block.model_dump_json(by_alias=True, exclude_none=True))


async def elicit(
    invocation: Invocation, name: str, params: mcp.ElicitRequestParams, *, in_flight: bool
) -> mcp.ElicitResult:
    form = isinstance(params, mcp.ElicitRequestFormParams)
    sent = params.model_dump(by_alias=True, mode="json", exclude_none=True)
    question = Question(
        kind="input",
        tool=invocation.call.tool,
        arguments=invocation.arguments,
        tool_call_id=invocation.call.id,
        message=params.message if form else f"{params.message}\n{sent['url']}",
        schema=sent.get("requestedSchema"),
    )
    decision = await invocation.run.ask(name, question, in_flight=in_flight)
    if not decision.approved:
        return mcp.ElicitResult(action="decline" if decision.verdict == "deny" else "cancel")
    fields = sent.get("requestedSchema", {}).get("properties", {})
    content = {key: value for key, value in (decision.content or {}).items() if key in fields} if form else None
    return mcp.ElicitResult(action="accept", content=content)


async def sample(sampler: Sampler, run: Run, params: mcp.CreateMessageRequestParams) -> mcp.CreateMessageResult:
    messages: list[ModelMessage] = (
        [ModelRequest([SystemPromptPart(params.system_prompt)])] if params.system_prompt else []
    )
    for message in params.messages:
        items = [
            _item(block) for block in (message.content if isinstance(message.content, list) else [message.content])
        ]
        if message.role == "user":
            messages.append(ModelRequest([UserPromptPart(items)]))
        else:
            messages.append(ModelResponse([TextPart(item) for item in items if isinstance(item, str)]))
    response = await sampler(run, messages, params.max_tokens)
    return mcp.CreateMessageResult(
        role="assistant",
        content=mcp.TextContent(text=response.text or ""),
        model=response.model_name or "",
        stop_reason="maxTokens" if response.finish_reason == "length" else "endTurn",
    )


async def answer(invocation: Invocation, name: str, request: Json, sampler: Sampler | None) -> Any:
    """Answer one request of an `InputNeeded`. No call is in flight, so the run may be unloaded meanwhile."""
    if request["method"] == "elicitation/create":
        return await elicit(invocation, name, mcp.ElicitRequest.model_validate(request).params, in_flight=False)
    if request["method"] != "sampling/createMessage" or not sampler:
        raise ToolFailed(f"The server asked for {request['method']}, which it has not been given.")
    if not (known := invocation.run.recall(name)):
        result = await sample(sampler, invocation.run, mcp.CreateMessageRequest.model_validate(request).params)
        invocation.run.record(name, known := result.model_dump(by_alias=True, mode="json"))
    return mcp.CreateMessageResult.model_validate(known)
