"""Makes OpenAI models cheap to stream from. All that reaches past pydantic-ai's public API is here."""

import copy
from collections import deque
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

import httpx2
from openai import AsyncAzureOpenAI, AsyncOpenAI, DefaultAioHttpClient, NotGiven, Omit
from openai._base_client import make_request_options
from openai.types.chat import ChatCompletion, ChatCompletionChunk
from pydantic_ai.models import Model, ModelRequestParameters
from pydantic_ai.models.openai import OpenAIChatModel, OpenAIResponsesModel

from app.agents.chunk_stream import ChunkStream
from app.core.encoding import dumps

Customize = Callable[[ModelRequestParameters], ModelRequestParameters]
REQUEST_OPTIONS = ("extra_headers", "extra_query", "extra_body", "timeout")


def tuned(model: Model, *, ours: bool) -> tuple[Model, httpx2.AsyncClient | None]:
    """A faster copy of the model, and the HTTP client to close after it. A user's own model keeps its client."""
    if not isinstance(model, OpenAIChatModel | OpenAIResponsesModel):
        return model, None
    plain = ours and model.system in ("openai", "ollama")  # other providers hook their own client
    http: Any = (
        DefaultAioHttpClient(limits=httpx2.Limits(max_connections=10_000, keepalive_expiry=30)) if plain else None
    )
    client = model.client.with_options(http_client=http or model.client._client, max_retries=0)
    client.chat.completions.create = partial(_create, client, client.chat.completions.create)  # type: ignore[method-assign]
    model = copy.copy(model)
    model._provider = copy.copy(model._provider)
    model._provider._client, model._provider._own_http_client = client, None
    model.customize_request_parameters = _remembering(model.customize_request_parameters)  # type: ignore[method-assign,assignment]
    return model, http


async def _create(client: AsyncOpenAI, stock: Any, **fields: Any) -> Any:
    """`chat.completions.create` without the SDK's walk over every message and tool."""
    if not fields.get("stream"):
        return await stock(**fields)
    options = {name: fields.pop(name) for name in REQUEST_OPTIONS if name in fields}
    body = fields | (options.pop("extra_body", None) or {})
    body = {name: value for name, value in body.items() if not isinstance(value, (Omit, NotGiven))}
    # Azure's client reads the deployment from the body, so it can't be given bytes.
    payload: Any = {"body": body} if isinstance(client, AsyncAzureOpenAI) else {"content": dumps(body).encode()}
    return await client.post(
        "/chat/completions",
        **payload,
        options=make_request_options(**options, security={"bearer_auth": True}),
        cast_to=ChatCompletion,
        stream=True,
        stream_cls=ChunkStream[ChatCompletionChunk],
    )


def _remembering(customize: Customize) -> Customize:
    """pydantic-ai rewrites every tool's schema twice a request, though the tools seldom change."""
    recent: deque[tuple[Any, Any]] = deque(maxlen=8)

    def remembered(parameters: ModelRequestParameters) -> ModelRequestParameters:
        tools = parameters.function_tools
        rewritten = next((after for before, after in recent if before == tools), None)
        if rewritten is None:
            rewritten = customize(ModelRequestParameters(function_tools=tools)).function_tools
            recent.appendleft(([copy.copy(tool) for tool in tools], rewritten))
        return replace(customize(replace(parameters, function_tools=[])), function_tools=list(rewritten))

    return remembered
