"""The gateway's tools, as pydantic-ai wants them."""

from collections.abc import Callable, Mapping
from contextvars import ContextVar
from typing import Any

from pydantic import TypeAdapter
from pydantic_ai import RunContext
from pydantic_ai.toolsets import AbstractToolset, ToolsetTool

from app.core.encoding import Json
from app.tools.tool import Invocation, Tool

ANY_OBJECT: Any = TypeAdapter(Json).validator  # the tool's server checks the rest
MAX_RETRIES = 10

current: ContextVar[tuple[Tool, Invocation]] = ContextVar("current")
"""What the gate has let through in this task."""


class Toolset(AbstractToolset[Any]):
    def __init__(self, offered: Callable[[], Mapping[str, Tool]]) -> None:
        self._offered = offered

    @property
    def id(self) -> None:
        return None

    async def get_tools(self, ctx: RunContext[Any]) -> dict[str, ToolsetTool[Any]]:
        return {
            name: ToolsetTool(
                toolset=self, tool_def=tool.definition, max_retries=MAX_RETRIES, args_validator=ANY_OBJECT
            )
            for name, tool in self._offered().items()
        }

    async def call_tool(self, name: str, tool_args: Json, ctx: RunContext[Any], tool: ToolsetTool[Any]) -> Any:
        ours, invocation = current.get()
        assert ours.invoke
        invocation.arguments = tool_args
        return await ours.invoke(invocation)
