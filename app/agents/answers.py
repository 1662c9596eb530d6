"""What shapes an agent's answer from outside: the role that it was given, and a tool's caveat."""

from itertools import takewhile
from typing import Any

from pydantic_ai import Agent, ModelRetry

from app.core.roles import Role
from app.core.run import Run

CAVEAT = "narthex_caveat"
"""In a result's metadata: words that the answer must end with. A later one replaces it. A memo's are all kept."""


def output_type_for(role: Role, agent: Agent[Any, Any]) -> Any:
    """None leaves the agent its own."""
    if not (check := role.check):
        return None if role.output is agent.output_type else role.output

    def conclude(answer: Any) -> Any:
        try:
            check(answer)
        except ValueError as error:
            raise ModelRetry(str(error)) from None
        return answer

    conclude.__annotations__ = {"answer": role.output, "return": role.output}
    return conclude


def caveat_in(run: Run) -> str:
    this_turn = list(takewhile(lambda message: message.run_id in ("", run.id), reversed(run.transcript)))
    unread = "".join(message.notes.get(CAVEAT, "") for message in reversed(this_turn) if message.role == "memo")
    notes = (message.result.metadata for message in this_turn if message.role == "tool")
    return unread + next((str(note[CAVEAT]) for note in notes if isinstance(note, dict) and CAVEAT in note), "")
