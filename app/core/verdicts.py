"""What a guardrail makes of a text."""

from dataclasses import dataclass
from typing import Literal, get_args

Stage = Literal["input", "tool_call", "tool_result", "output"]
Action = Literal["allow", "flag", "ask", "block"]


@dataclass(frozen=True)
class Finding:
    action: Action = "allow"
    reason: str = ""
    text: str | None = None
    """To be used in place of the text that was checked."""

    def then(self, later: "Finding") -> "Finding":
        """The sterner of the two, with the later one's text if it has any."""
        sterner = max(self, later, key=lambda finding: get_args(Action).index(finding.action))
        return Finding(sterner.action, sterner.reason, self.text if later.text is None else later.text)

    def of(self, checked: str) -> str:
        return checked if self.text is None else self.text


ALLOWED = Finding()
