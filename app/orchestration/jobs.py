"""The jobs that patterns give to agents. Their prompts are in `prompts.yaml`."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path
from typing import Annotated, Any, Generic, TypeVar

import yaml
from pydantic import BaseModel, Field

from app.core.encoding import plain
from app.core.errors import StepFailed
from app.core.outputs import text_of
from app.core.roles import Role, cast
from app.core.run import Run, Step
from app.core.spec import YamlLoader
from app.flow.leaves import Typed

T = TypeVar("T")

Score = Annotated[float, Field(ge=0, le=1)]
Rounds = Annotated[int, Field(ge=1, le=100)]


class Form(BaseModel, defer_build=True):
    """An answer with fields."""


@cache
def _prompts() -> dict[str, dict[str, str]]:
    return dict(yaml.load(Path(__file__).with_name("prompts.yaml").read_bytes(), YamlLoader))


_typed: Callable[[Any], Typed] = cache(Typed)


def prompt(key: str) -> str:
    pattern, _, job = key.partition(".")
    return _prompts()[pattern][job].strip()


@dataclass(frozen=True)
class Job(Generic[T]):
    key: str
    output: type[T]
    answers: bool = False
    """What it says is the pattern's answer, so it can be streamed."""
    check: Callable[[T], None] | None = None
    preamble: str = ""
    model: str | None = None

    def checked(self, check: Callable[[T], None]) -> "Job[T]":
        """The ValueError that `check` raises goes back to the model."""
        return replace(self, check=check)

    def told(self, preamble: str) -> "Job[T]":
        return replace(self, preamble=preamble)

    def on(self, model: str | None) -> "Job[T]":
        return replace(self, model=model)

    def answering(self, answers: bool) -> "Job[T]":
        return replace(self, answers=answers)

    def step(self, by: Step) -> Step:
        job = f"{self.preamble}\n\n{prompt(self.key)}".strip()
        return cast(by, Role(job, self.output, self.check, self.model))

    async def __call__(self, run: Run, by: Step, /, *place: object, **brief: Any) -> T:
        """The step is named after the job and the `place`, and its input is the `brief`."""
        name = "-".join(map(str, [self.key.partition(".")[2], *place]))
        return self.read(
            await run.call(name, self.step(by), plain(brief), answers=self.answers), f"The answer of '{name}'"
        )

    def read(self, output: Any, what: str) -> T:
        """A step that is no agent has not been held to the form."""
        answer: T = _typed(self.output).read(text_of(output) if self.output is str else output, what)
        try:
            if self.check:
                self.check(answer)
        except ValueError as error:
            raise StepFailed(f"{what} is not valid: {error}") from None
        return answer
