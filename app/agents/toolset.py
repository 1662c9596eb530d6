"""The gateway's tools, as pydantic-ai wants them."""

from typing import Any

from pydantic import TypeAdapter
from pydantic_ai import RunContext
from pydantic_ai.toolsets import AbstractToolset, ToolsetTool

from app.agents.gate import Gate
from app.agents.passage import invoke_admitted
from app.core.encoding import Json

ANY_OBJECT: Any = TypeAdapter(Json).validator  # the tool's server checks the rest
MAX_RETRIES = 10


class Toolset(AbstractToolset[Any]):
    def __init__(self, gate: Gate, *, gated_outside: bool) -> None:
        self._gate, self._gated_outside = gate, gated_outside

    @property
    def id(self) -> None:
        return None

    async def get_tools(self, ctx: RunContext[Any]) -> dict[str, ToolsetTool[Any]]:
        return {
            name: ToolsetTool(
                toolset=self, tool_def=tool.definition, max_retries=MAX_RETRIES, args_validator=ANY_OBJECT
            )
            for name, tool in self._gate.offered().items()
        }

    async def call_tool(self, name: str, tool_args: Json, ctx: RunContext[Any], tool: ToolsetTool[Any]) -> Any:
        if self._gated_outside:
            return await invoke_admitted(tool_args)
        return await self._gate.admit(ctx, tool.tool_def, tool_args, invoke_admitted)
