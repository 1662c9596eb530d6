"""The program of a compiled tool DAG: calls whose arguments may hold `${id}` or `${id.field}`."""

import re
from collections.abc import Sequence
from typing import Any

from pydantic import Field

from app.core.encoding import Json, as_text, dumps
from app.core.errors import StepFailed, nearest
from app.core.events import PlannedTask
from app.core.run import Run
from app.flow.attempts import attempt
from app.flow.data import value_at
from app.flow.dispatch import dispatch_attempts
from app.orchestration.jobs import Form
from app.orchestration.plans import MOST_TASKS, Id, check_pieces

REFERENCE = re.compile(r"(?<!\$)\$\{([\w-]+)((?:\.[\w-]+)*)\}")


class Instruction(Form):
    id: Id
    tool: str
    arguments: Json = Field({}, description="`${id}` or `${id.field}` stands for the result of another call.")
    after: list[str] = Field([], description="Calls that must come first, besides those that the arguments name.")


class Program(Form):
    calls: list[Instruction] = Field(max_length=MOST_TASKS)

    @property
    def planned(self) -> list[PlannedTask]:
        named = ([id for id, _ in REFERENCE.findall(dumps(call.arguments))] for call in self.calls)
        return [PlannedTask(c.id, c.tool, sorted({*c.after, *ids})) for c, ids in zip(self.calls, named, strict=True)]

    def check(self, tools: Sequence[Json]) -> None:
        known = {tool["name"] for tool in tools}
        for name in {call.tool for call in self.calls} - known:
            raise ValueError(f"there is no tool '{name}'. {nearest(name, known)}"[:2000])
        check_pieces(self.planned)


async def execute(at_once: int, run: Run, program: Program) -> list[Json]:
    calls = {call.id: call for call in program.calls}

    async def work(id: str, results: Json) -> Json:
        try:
            arguments = _resolved(calls[id].arguments, results)
        except StepFailed as error:
            return {"error": str(error)}
        return {"arguments": arguments} | await attempt(run, id, run.directory.tool(calls[id].tool, arguments), {})

    results = await dispatch_attempts(run, program.planned, work, at_once)
    return [{"id": id, "tool": calls[id].tool, **result} for id, result in results.items()]


def _resolved(value: Any, results: Json) -> Any:
    def result(reference: re.Match[str]) -> Any:
        return value_at(results[reference[1]]["output"], reference[2])

    if isinstance(value, dict):
        return {key: _resolved(item, results) for key, item in value.items()}
    if not isinstance(value, str):
        return [_resolved(item, results) for item in value] if isinstance(value, list) else value
    whole = REFERENCE.fullmatch(value)
    if whole:
        return result(whole)
    return "${".join(REFERENCE.sub(lambda found: as_text(result(found)), piece) for piece in value.split("$${"))
