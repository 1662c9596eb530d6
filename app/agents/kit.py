"""What one agent may use of one version of the toolbox."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import islice

from pydantic_ai import ToolReturn

from app.agents.specialists import Consultations
from app.core.globs import matches
from app.tools.own import own_tool, text
from app.tools.skills import choose, loader, menu
from app.tools.tool import Invocation, Tool
from app.tools.toolbox import Toolbox

FEW = 40
"""An agent with no more tools of servers and APIs than this is shown them all."""
MOST_FIXED = 80
FOUND = 10


@dataclass(frozen=True)
class Wishes:
    tools: Sequence[str] | None = None
    capabilities: Sequence[str] | None = None
    pinned: Sequence[str] = ()
    skills: Sequence[str] | None = None
    delegates: Sequence[Tool] = ()
    consultations: Consultations | None = None
    """Only the front agent hands over to specialists."""

    def selects(self, tool: Tool) -> bool:
        if tool.on_request:
            return tool.name in (self.tools or ())
        if self.tools is None and self.capabilities is None:
            return True
        able = any(capability in tool.capabilities for capability in self.capabilities or ())
        return able or matches(tool.names, [*(self.tools or ()), *self.pinned])


class Kit:
    def __init__(self, toolbox: Toolbox, wishes: Wishes) -> None:
        self._search = toolbox.search
        chosen = [tool for tool in toolbox.tools.values() if wishes.selects(tool)]
        self.provider_search = next((tool for tool in chosen if not tool.invoke), None)
        self.searchable = {tool.name: tool for tool in chosen if tool.server}
        own = [*(tool for tool in chosen if tool.invoke and not tool.server), *wishes.delegates]
        self.conditional = [tool for tool in own if tool.shown_if]
        self.searches = len(self.searchable) > FEW or len(self.searchable) + len(own) > MOST_FIXED
        skills = choose(toolbox.equipment.skills, wishes.skills)
        self.instructions = menu(skills)
        self._specialist_of: dict[str, str] = {}
        extras = [self._search_tool()] * self.searches + [loader(skills)] * bool(skills)
        if wishes.consultations and (wishes.tools != [] or wishes.capabilities):
            extras += self._hand_over(wishes.consultations, {tool.name for tool in chosen})
        self.usable = self.searchable | {tool.name: tool for tool in (*own, *extras)}
        self.pinned = [
            tool for tool in self.searchable.values() if wishes.pinned and matches(tool.names, wishes.pinned)
        ]
        always = islice((*extras, *own, *self.pinned), MOST_FIXED)
        self.fixed = {tool.name: tool for tool in always} if self.searches else self.usable
        """What the model is shown whatever is said."""

    def _hand_over(self, consultations: Consultations, chosen: set[str]) -> list[Tool]:
        """A specialist must not be a way round the agent's own `tools`."""
        allowed = {
            name: found
            for name, found in consultations.roster.specialists.items()
            if (self.searches or not found.server) and chosen.issuperset(found.tools or ())
            if consultations.offered(name)
        }
        self._specialist_of = {
            tool: name for name, found in allowed.items() if found.server for tool in found.tools or ()
        }
        return consultations.tools(allowed) if allowed else []

    async def rank(self, query: str, limit: int) -> list[Tool]:
        return await self._search.rank(query, self.searchable, limit)

    def _search_tool(self) -> Tool:
        about = (
            f"You are shown only a few of {len(self.searchable)} tools. Search the rest before you say that "
            "something can't be done. Those that are found can then be called."
        )
        query = text("What the tool should do, in English if you can.")
        return own_tool("search_tools", about, self._find, {"query": query}, read_only=True)

    async def _find(self, _invocation: Invocation, query: str) -> ToolReturn:
        found, lines = await self.rank(query, FOUND), []
        for tool in found:
            specialist = self._specialist_of.get(tool.name)
            summary = " ".join((tool.definition.description or "").split())[:200]
            lines.append(f"{tool.name}{f' (specialist {specialist})' if specialist else ''}: {summary}")
        said = "\n".join(lines) or "No tool matches. Try other words."
        return ToolReturn(said, metadata={"found_tools": [tool.name for tool in found]})
