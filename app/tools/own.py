"""Makes one of the gateway's own tools from a function."""

from collections.abc import Awaitable, Callable
from typing import Any

from pydantic_ai import ToolDefinition

from app.core.encoding import Json
from app.tools.tool import OWN_PREFIX, Invocation, Tool

TEXT: Json = {"type": "string"}


def text(description: str, **keywords: Any) -> Json:
    return {**TEXT, "description": description, **keywords}


def own_tool(
    name: str, description: str, function: Callable[..., Awaitable[Any]], parameters: dict[str, Json], **fields: Any
) -> Tool:
    """`function` gets the invocation and then each parameter. One with no `default` is required."""
    required = [parameter for parameter, schema in parameters.items() if "default" not in schema]
    schema = {"type": "object", "properties": parameters, "required": required}

    async def invoke(invocation: Invocation) -> Any:
        given = invocation.arguments
        return await function(invocation, *(given.get(key, part.get("default")) for key, part in parameters.items()))

    definition = ToolDefinition(name=f"{OWN_PREFIX}_{name}", description=description, parameters_json_schema=schema)
    return Tool(definition, invoke, **fields)
