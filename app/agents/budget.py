"""Counts a run's model calls and tokens against its limits."""

from pydantic_ai import ModelResponse

from app.core.errors import LimitReached
from app.core.run import Run


def reserve_call(run: Run) -> None:
    usage, limits = run.usage, run.limits
    if usage.model_calls >= limits.model_calls:
        raise LimitReached(f"The run made {limits.model_calls} model calls. Raise limits.model_calls in narthex.yaml.")
    if usage.input_tokens + usage.output_tokens >= limits.tokens:
        raise LimitReached(f"The run used over {limits.tokens} tokens. Raise limits.tokens in narthex.yaml.")
    usage.model_calls += 1


def charge(run: Run, response: ModelResponse) -> None:
    run.usage.input_tokens += response.usage.input_tokens
    run.usage.output_tokens += response.usage.output_tokens
