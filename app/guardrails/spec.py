"""What `narthex.yaml` may say about guardrails."""

from importlib import import_module
from typing import Annotated, Any, Literal, get_args

from pydantic import Field, model_validator

from app.core.spec import ONE_OR_MANY, Spec
from app.core.verdicts import Stage

Risk = Annotated[float, Field(gt=0, le=1)]
Preset = Literal["injection", "secrets", "personal"]


def compiled(pattern: str) -> Any:
    """With RE2, whose time is linear in the text whatever the pattern."""
    re2 = import_module("re2")
    options = re2.Options()
    options.log_errors = False
    try:
        return re2.compile(pattern, options)
    except re2.error as error:
        raise ValueError(f"pattern: not a regular expression of RE2: {error.args[0].decode()}") from None


class GuardRule(Spec):
    name: str | None = None
    pattern: str | None = Field(None, min_length=1)
    preset: Preset | None = None
    step: str | None = None
    at: Annotated[list[Stage], ONE_OR_MANY] | None = None
    risk: Risk | None = None
    action: Literal["flag", "ask", "block", "redact"] | None = None
    """If it is left out, the risk of all that matches decides."""

    @property
    def stages(self) -> list[Stage]:
        """A call can't be redacted and stay the same call, and nobody can judge an answer that they may not see."""
        unfit = {"redact": "tool_call", "ask": "output"}.get(self.action or "")
        return [stage for stage in get_args(Stage) if stage != unfit and stage in (self.at or [stage])]

    @model_validator(mode="after")
    def _is_one_kind(self) -> "GuardRule":
        if sum(map(bool, (self.pattern, self.preset, self.step))) != 1:
            raise ValueError("give one of `pattern`, `preset` and `step`")
        if self.step and (self.action or self.risk or not self.at):
            raise ValueError("a `step` needs `at`, and decides the action itself")
        for stage in set(self.at or ()).difference(self.stages):
            raise ValueError(f"`{self.action}` can't be done at `{stage}`")
        if self.pattern and compiled(self.pattern).search(""):
            raise ValueError("pattern: it matches any text at all")
        return self


class GuardrailsSpec(Spec):
    rules: list[GuardRule] = []
    injection: bool = True
    flag_at: Risk = 0.5
    ask_at: Risk | None = None
    block_at: Risk | None = None
    approver: Literal["anyone", "other"] = "anyone"
    canary: Literal["flag", "block"] | None = None
    hold: int = Field(200, ge=32, le=10_000)
    """How many characters of a stream are held back, which is the longest match that is sure to be caught."""
