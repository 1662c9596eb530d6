"""The `orchestrator` section of `narthex.yaml`."""

from functools import cached_property
from typing import Any

from pydantic import PositiveFloat, model_validator

from app.core.spec import Spec, Texts
from app.flow.flow import Count, Place
from app.orchestration.jobs import Rounds


class Route(Spec):
    match: str
    to: str

    @cached_property
    def _pattern(self) -> Any:
        import re2  # here, to spare the memory of a gateway that has no routes. No text can make it slow.

        options = re2.Options()
        options.case_sensitive = options.log_errors = False
        try:
            return re2.compile(self.match, options)
        except re2.error as error:
            raise ValueError(f"`match` is not an RE2 expression: {error.args[0].decode()}") from None

    @model_validator(mode="after")
    def _compiles(self) -> "Route":
        self.takes("")
        return self

    def takes(self, text: str) -> bool:
        return bool(self._pattern.search(text.encode(errors="replace").decode()))


class OrchestratorSpec(Spec):
    routes: list[Route] = []
    specialists: Texts = ["*"]
    plans: bool = True
    planner: str | None = None
    verifier: str | None = None
    synthesizer: str | None = None
    fallbacks: Texts | None = None
    at_once: Count = 8
    rounds: Rounds = 3
    seconds: PositiveFloat = 900

    @property
    def names(self) -> dict[Place, str]:
        """The steps that it names, by their place in it."""
        named: dict[Place, str | None] = {(key,): getattr(self, key) for key in ("planner", "verifier", "synthesizer")}
        named |= {("routes", n, "to"): route.to for n, route in enumerate(self.routes)}
        named |= {("fallbacks", n): name for n, name in enumerate(self.fallbacks or ())}
        return {place: name for place, name in named.items() if name}
