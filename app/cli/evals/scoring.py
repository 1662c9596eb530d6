"""Runs a dataset's cases as trials."""

from datetime import date
from pathlib import Path
from typing import Any

import yaml
from pydantic_core import to_jsonable_python
from pydantic_evals import Dataset, increment_eval_metric, set_eval_attribute
from pydantic_evals.evaluators import Contains, Equals, EqualsExpected

from app.cli.evals.checks import CHECKS, TRIAL, judge
from app.cli.gateway import Gateway
from app.cli.text import printable
from app.core.errors import ConfigError, StepFailed, innermost

Cases = Dataset[Any, Any, Any]
Faults = dict[str, list[str]]
"""By case. One that passes has none."""


def read_dataset(path: Path) -> Cases:
    try:
        form = "json" if path.suffix == ".json" else "yaml"
        dataset = Cases.from_text(path.read_text("utf-8-sig"), form, CHECKS, default_name=path.stem)  # type: ignore[arg-type]
    except (OSError, ValueError, TypeError, ExceptionGroup, yaml.YAMLError) as error:
        raise ConfigError(f"{path} can't be read as a dataset: {str(innermost(error))[:1000]}") from None
    if not dataset.cases:
        raise ConfigError(f"{path} has no cases.")
    for case in dataset.cases:
        case.inputs = to_jsonable_python(case.inputs)
        checks = [*case.evaluators, *dataset.evaluators]
        if case.expected_output is not None and all(type(check) in CHECKS for check in checks):
            case.evaluators.append(EqualsExpected())  # or it would pass whatever was said
        case.expected_output = _as_said(case.expected_output)
        for check in checks:
            if isinstance(check, Contains | Equals):
                check.value = _as_said(check.value)
    return dataset


def _as_said(value: Any) -> Any:
    """YAML reads `5` and `2024-01-02` as more than text, and an answer has them as text."""
    return str(value) if type(value) in (int, float, date) else value


async def score(gateway: Gateway, dataset: Cases, agent: str, instructions: str | None = None) -> Faults:
    async def task(input: Any) -> Any:
        trial = await gateway.request(
            "POST", "api/trials", json={"agent": agent, "input": input, "instructions": instructions}
        )
        if trial["error"]:
            raise StepFailed(trial["error"]["detail"])
        usage = trial["usage"]
        costs = {
            "tokens": usage["input_tokens"] + usage["output_tokens"],
            "model_calls": usage["model_calls"],
            "dollars": trial["dollars"],
        }
        for name, cost in costs.items():
            increment_eval_metric(name, cost or 0)
        set_eval_attribute(TRIAL, trial)
        return _as_said(trial["output"])

    judge.set(gateway)
    report = await dataset.evaluate(task, max_concurrency=4, progress=False)
    faults = {failure.name: [failure.error_message] for failure in report.failures}
    for case in report.cases:
        faults[case.name] = [
            f"{name}: {check.reason or 'it failed'}" for name, check in case.assertions.items() if not check.value
        ]
        faults[case.name] += [f"{failure.name}: {failure.error_message}" for failure in case.evaluator_failures]
    spent = {name: sum(case.metrics.get(name, 0) for case in report.cases) for name in ("tokens", "dollars")}
    for name, some in sorted(faults.items()):
        print(printable("\n        ".join([f"{'FAIL' if some else 'ok':6}{name}", *some])))
    price = f", ${spent['dollars']:.4f}" if spent["dollars"] else ""
    print(f"{passes(faults)} of {len(faults)} passed. {spent['tokens']:,} tokens{price}.")
    return faults


def passes(faults: Faults) -> int:
    return sum(not some for some in faults.values())


def regressions(before: Faults, after: Faults) -> list[str]:
    """The cases that fail, and were not known to."""
    return sorted(name for name, some in after.items() if some and not before.get(name))
