"""The operator's guardrails, ready for use."""

from collections.abc import Iterator
from typing import get_args

from app.core.redaction import Redactor
from app.core.verdicts import Stage
from app.guardrails.presets import exactly, finder, preset
from app.guardrails.sieve import Pattern, Sieve
from app.guardrails.spec import GuardrailsSpec, GuardRule, compiled

INJECTION = GuardRule(preset="injection", at=["input", "tool_result"])
CANARY_HOLD = 32


class Guardrails:
    def __init__(self, spec: GuardrailsSpec, redact: Redactor, canary: str) -> None:
        """It blocks."""
        self.spec, self._redact = spec, redact
        self.canary = canary if spec.canary else None
        self.steps = {stage: [r.step for r in spec.rules if r.step and stage in r.stages] for stage in get_args(Stage)}
        self.hold = spec.hold if any("output" in rule.stages for rule in spec.rules) else CANARY_HOLD
        self.sieves = self._sieves()

    def _sieves(self) -> dict[Stage, Sieve]:
        own = self.spec.rules
        rules = [*own, *[INJECTION] * (self.spec.injection and all(rule.preset != "injection" for rule in own))]
        patterns = [(rule.stages, pattern) for rule in rules for pattern in self._patterns(rule)]
        if self.canary:
            patterns.append((["tool_call", "output"], Pattern("canary", exactly(self.canary), 1, self.spec.canary)))
        return {stage: Sieve([p for stages, p in patterns if stage in stages], self.spec) for stage in get_args(Stage)}

    def _patterns(self, rule: GuardRule) -> Iterator[Pattern]:
        finders = {finder(compiled(rule.pattern)): 0.5} if rule.pattern else {}
        for find, risk in (preset(rule.preset, self._redact.spans) if rule.preset else finders).items():
            # The pattern itself would tell a user what to avoid, and may be a secret.
            name = rule.name or rule.preset or f"rule {self.spec.rules.index(rule) + 1}"
            yield Pattern(name, find, rule.risk or risk, rule.action)


UNGUARDED = Guardrails(GuardrailsSpec(injection=False), Redactor(), "")
