"""A specialist as it is written in YAML: a prompt in sections, and the kinds of tool that it works with."""

from collections.abc import Callable, Collection

from app.core.spec import ModelName, Spec, Texts
from app.tools.tool import Tool


class Profile(Spec):
    description: str
    version: int | str = 1
    role: str = ""
    task: str = ""
    constraints: Texts = []
    output: str = ""
    needs: list[Texts] = []
    """Capabilities. Of an entry that is a list, one is enough."""
    uses: Texts = []
    programs: Texts = []
    read_only: bool = False
    all_tools: bool = False
    skills: Texts = []
    model: ModelName | None = None
    offered: bool = True
    self_evident: bool = False
    """Its name says enough, so the front agent's every request is spared its description."""

    @property
    def instructions(self) -> str:
        constraints = "\n".join(f"- {constraint.strip()}" for constraint in self.constraints)
        sections = {"Role": self.role, "Task": self.task, "Constraints": constraints, "Output": self.output}
        return "\n\n".join(f"# {title}\n{text.strip()}" for title, text in sections.items() if text)

    def tools_among(self, tools: Collection[Tool]) -> list[Tool]:
        kinds = {*self.uses, *(kind for need in self.needs for kind in need)}
        return [tool for tool in tools if kinds.intersection(tool.capabilities) and tool.read_only >= self.read_only]

    def lacks(self, tools: Collection[Tool], has_program: Callable[[str], bool]) -> str | None:
        """The first thing that it can't do without."""
        kinds = {kind for tool in self.tools_among(tools) for kind in tool.capabilities}
        for need in self.needs:
            if kinds.isdisjoint(need):
                return f"tools with the capability {' or '.join(need)}"
        return next((f"`{name}` in the sandbox" for name in self.programs if not has_program(name)), None)
