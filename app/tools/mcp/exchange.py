"""Translates what a server sends during a call: its result, its questions, and its requests for a model."""

import base64
from typing import Any

import mcp_types as mcp
from pydantic import BaseModel
from pydantic_ai import BinaryContent, ToolFailed
from pydantic_ai.messages import ModelMessage, ModelRequest, ModelResponse, SystemPromptPart, TextPart, UserPromptPart

from app.core.encoding import Json, dumps
from app.core.outputs import readable
from app.core.questions import Question
from app.core.run import Run
from app.core.tasks import task_group
from app.tools.tool import Invocation, Sampler

SAMPLING = "sampling/createMessage"
# What a server may ask of the client itself: the capability that this takes, and the form of the answer.
RELAYED: dict[str, tuple[str, type[BaseModel]]] = {
    SAMPLING: ("sampling", mcp.CreateMessageResult),
    "roots/list": ("roots", mcp.ListRootsResult),
}


def wire(message: BaseModel) -> Json:
    return message.model_dump(by_alias=True, mode="json", exclude_none=True)


def content_of(result: mcp.CallToolResult | mcp.GetPromptResult | mcp.ReadResourceResult) -> Any:
    if isinstance(result, mcp.GetPromptResult):
        items = [item for message in result.messages for item in (f"{message.role}:", _item(message.content))]
    elif isinstance(result, mcp.ReadResourceResult):
        items = [_item(block) for block in result.contents]
    else:
        items = [_item(block) for block in result.content]
        if not items and result.structured_content is not None:
            items = [dumps(result.structured_content)]
    text = "\n".join(item for item in items if isinstance(item, str))
    if isinstance(result, mcp.CallToolResult) and result.is_error:
        raise ToolFailed(text or "The tool failed and gave no reason.")
    return text if all(isinstance(item, str) for item in items) else items


def _item(block: Any) -> str | BinaryContent:
    match block:
        case mcp.TextContent() | mcp.TextResourceContents():
            return block.text
        case mcp.EmbeddedResource():
            return _item(block.resource)
        case mcp.ImageContent(data=data) | mcp.AudioContent(data=data) | mcp.BlobResourceContents(blob=data):
            return readable(base64.b64decode(data), block.mime_type or "application/octet-stream")
    return str(block.model_dump_json(by_alias=True, exclude_none=True))


async def elicit(
    invocation: Invocation, name: str, params: mcp.ElicitRequestParams, *, in_flight: bool, key: str | None = None
) -> mcp.ElicitResult:
    form = isinstance(params, mcp.ElicitRequestFormParams)
    sent = wire(params)
    question = Question(
        kind="input",
        tool=invocation.call.tool,
        arguments=invocation.arguments,
        tool_call_id=invocation.call.id,
        message=params.message if form else f"{params.message}\n{sent['url']}",
        schema=sent.get("requestedSchema"),
        key=key,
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


async def ask_caller(
    invocation: Invocation, name: str, request: Json, *, in_flight: bool, key: str | None = None
) -> BaseModel | None:
    """Pass a server's request on to the MCP client that made the call."""
    method, params = request["method"], request.get("params") or {}
    question = Question(kind="frontend", tool=method, arguments=params, tool_call_id=invocation.call.id, key=key)
    decision = await invocation.run.ask(name, question, in_flight=in_flight)
    return RELAYED[method][1].model_validate(decision.content) if decision.approved else None


async def answer_all(invocation: Invocation, round: str, requests: Json, sampler: Sampler | None) -> Json:
    """Answer the requests of an `InputNeeded`. No call is in flight, so the run may be unloaded meanwhile."""
    async with task_group() as group:
        answers = {
            key: group.create_task(_answer(invocation, f"{round}.{key}", key, request, sampler))
            for key, request in requests.items()
        }
    return {key: answer.result() for key, answer in answers.items()}


async def _answer(invocation: Invocation, name: str, key: str, request: Json, sampler: Sampler | None) -> Any:
    method = request["method"]
    if method == "elicitation/create":
        params = mcp.ElicitRequest.model_validate(request).params
        return await elicit(invocation, name, params, in_flight=False, key=key)
    if method in RELAYED and invocation.relay and RELAYED[method][0] in invocation.relay.capabilities:
        if not (given := await ask_caller(invocation, name, request, in_flight=False, key=key)):
            raise ToolFailed(f"The client did not answer the server's {method}.")
        return given
    if method != SAMPLING or not sampler:
        raise ToolFailed(f"The server asked for {method}, which it has not been given.")
    if not (known := invocation.run.recall(name)):
        result = await sample(sampler, invocation.run, mcp.CreateMessageRequest.model_validate(request).params)
        invocation.run.record(name, known := result.model_dump(by_alias=True, mode="json"))
    return mcp.CreateMessageResult.model_validate(known)
