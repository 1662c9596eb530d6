"""What one step asks of another, beyond its input."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from app.core.run import Step


@dataclass(frozen=True, eq=False)
class Role:
    job: str = ""
    """Instructions, which follow the agent's own."""
    output: Any = None
    """The type of the answer, in place of the agent's own."""
    check: Callable[[Any], None] | None = None
    """The ValueError that this raises for an answer goes back to the model."""
    model: str | None = None
    tools: Sequence[Any] = ()

    def over(self, inner: "Role") -> "Role":
        job = "\n\n".join(filter(None, [inner.job, self.job]))
        output = self.output or inner.output
        return Role(job, output, self.check or inner.check, self.model or inner.model, [*self.tools, *inner.tools])


NO_ROLE = Role()


def cast(step: Step, role: Role) -> Step:
    """An agent takes the role. Any other step only gets its input."""
    return step.cast(role) if role is not NO_ROLE and hasattr(step, "cast") else step
