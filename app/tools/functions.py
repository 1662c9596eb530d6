"""A plugin's typed function as a tool."""

from collections.abc import Callable
from typing import Any, cast

import pydantic_ai
from pydantic import ValidationError

from app.core.errors import describe
from app.flow.leaves import READ_ONLY
from app.tools.mcp.names import name_for
from app.tools.tool import Invocation, Tool


def function_tool(plugin: str, function: Callable[..., Any]) -> Tool:
    made = pydantic_ai.Tool(function, takes_ctx=False, name=name_for(plugin.replace(".", "_"), function.__name__, ()))

    async def invoke(invocation: Invocation) -> Any:
        try:
            arguments = made.function_schema.validator.validate_python(invocation.arguments)
        except ValidationError as error:
            raise pydantic_ai.ToolFailed(f"It was not run: {describe(error.errors())}") from None
        await invocation.begin()
        return await made.function_schema.call(arguments, cast(Any, None))

    return Tool(made.tool_def, invoke, getattr(function, READ_ONLY, False), capabilities=(plugin,))
