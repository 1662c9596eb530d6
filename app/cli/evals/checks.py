"""The evaluators that a dataset may name, besides pydantic-evals' own. Each reads the case's trial."""

from contextvars import ContextVar
from dataclasses import dataclass
from typing import Any

from pydantic_evals.evaluators import EvaluationReason, Evaluator, EvaluatorContext

from app.cli.gateway import Gateway

TRIAL = "trial"
Context = EvaluatorContext[Any, Any, Any]
judge: ContextVar[Gateway] = ContextVar("judge")


def _listed(tools: str | list[str]) -> list[str]:
    return [tools] if isinstance(tools, str) else tools


@dataclass
class Called(Evaluator[Any, Any, Any]):
    """These tools, in this order. Others may come between them, unless it is `exactly`."""

    tools: str | list[str]
    exactly: bool = False

    def evaluate(self, ctx: Context) -> EvaluationReason:
        made = [call["tool"] for call in ctx.attributes[TRIAL]["calls"]]
        rest, tools = iter(made), _listed(self.tools)
        passed = made == tools if self.exactly else all(tool in rest for tool in tools)
        return EvaluationReason(passed, f"It called: {', '.join(made) or 'nothing'}.")


@dataclass
class NotCalled(Evaluator[Any, Any, Any]):
    tools: str | list[str]

    def evaluate(self, ctx: Context) -> EvaluationReason:
        made = sorted({call["tool"] for call in ctx.attributes[TRIAL]["calls"]}.intersection(_listed(self.tools)))
        return EvaluationReason(not made, f"It called: {', '.join(made) or 'none of them'}.")


@dataclass
class MaxCost(Evaluator[Any, Any, Any]):
    tokens: int | None = None
    model_calls: int | None = None
    dollars: float | None = None

    def evaluate(self, ctx: Context) -> EvaluationReason:
        spent = {name: ctx.metrics.get(name) for name, most in vars(self).items() if most is not None}
        passed = all(value is not None and value <= getattr(self, name) for name, value in spent.items())
        return EvaluationReason(
            passed, ", ".join(f"{name}: {'unknown' if v is None else v}" for name, v in spent.items())
        )


@dataclass
class Grounded(Evaluator[Any, Any, Any]):
    """The default model finds no claim in the answer that the question and the tools' results don't support."""

    async def evaluate(self, ctx: Context) -> EvaluationReason:
        results = [call.get("result") for call in ctx.attributes[TRIAL]["calls"]]
        brief = {"question": ctx.inputs, "results": results, "answer": ctx.output}
        trial = await judge.get().request("POST", "api/trials", json={"agent": "groundedness", "input": brief})
        claims = [f"The judge failed: {trial['error']['detail']}"] if trial["error"] else trial["output"]["unsupported"]
        return EvaluationReason(not claims, " ".join(claims) or None)


CHECKS = [Called, NotCalled, MaxCost, Grounded]
