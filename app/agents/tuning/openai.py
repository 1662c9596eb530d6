"""Makes OpenAI and compatible models cheap to stream from."""

import copy
from collections import deque
from collections.abc import Callable
from contextlib import AsyncExitStack
from dataclasses import replace
from typing import Any, cast
from urllib.request import getproxies, proxy_bypass

from pydantic_ai.models import Model, ModelRequestParameters
from pydantic_ai.models.openai import OpenAIChatModel, OpenAIResponsesModel

from app.agents.tuning.wire import Direct, ThroughSdk

Customize = Callable[[ModelRequestParameters], ModelRequestParameters]


def tuned(model: Model, clients: AsyncExitStack, *, ours: bool) -> Model:
    """A faster copy of the model. A user's own, and other providers', may have hooks on their HTTP client."""
    if not isinstance(model, OpenAIChatModel | OpenAIResponsesModel):
        return model
    client: Any = model.client.with_options(http_client=model.client._client, max_retries=0)
    url = client.base_url
    proxied = getproxies().keys() & {url.scheme, "all"} and not proxy_bypass(url.host)
    if ours and model.system in ("openai", "ollama") and not (proxied or url.query or url.userinfo):
        client.chat.completions.create = direct = Direct(client)
        clients.push_async_callback(direct.aclose)
    else:
        client.chat.completions.create = ThroughSdk(client)
    twin: Any = copy.copy(model)
    twin._provider = copy.copy(model._provider)
    twin._provider._client, twin._provider._own_http_client = client, None
    twin.customize_request_parameters = _remembering(model.customize_request_parameters)
    return cast(Model, twin)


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
