"""Errors, grouped by who can act on them. Each has a stable code and says what to do."""

from collections.abc import Iterable, Mapping
from difflib import get_close_matches
from typing import Any, ClassVar


class NarthexError(Exception):
    status: ClassVar[int] = 500
    code: ClassVar[str] = "internal_error"


class Invalid(NarthexError):
    status, code = 422, "invalid_input"


class Unauthorized(NarthexError):
    status, code = 401, "unauthorized"


class Forbidden(NarthexError):
    status, code = 403, "forbidden"


class NotFound(NarthexError):
    status, code = 404, "not_found"


class Conflict(NarthexError):
    status, code = 409, "conflict"


class TooLarge(NarthexError):
    status, code = 413, "too_large"


class Overloaded(NarthexError):
    status, code = 429, "too_many_runs"

    def __init__(self, detail: str, retry_after: int = 1) -> None:
        super().__init__(detail)
        self.retry_after = retry_after


class RateLimited(Overloaded):
    code = "rate_limited"


class Unavailable(NarthexError):
    status, code = 503, "unavailable"


class ConfigError(NarthexError):
    status, code = 422, "invalid_config"


class ModelError(NarthexError):
    status, code = 502, "model_error"


class NoModel(ModelError):
    status, code = 503, "no_model"


class PeerError(NarthexError):
    status, code = 502, "peer_error"


class StepFailed(NarthexError):
    status, code = 502, "step_failed"


class Denied(NarthexError):
    status, code = 403, "denied"


class Fatal(NarthexError):
    """Ends the whole run. Any other error inside a tool call is only that call's result."""


class LimitReached(Fatal):
    code = "limit_reached"


class BudgetExceeded(Fatal):
    status, code, warning = 402, "budget_exceeded", "budget_low"


class Blocked(Fatal):
    status, code, warning = 403, "blocked_by_guardrail", "guardrail_flag"


class ReplayError(Fatal):
    code = "replay_error"


class Stopped(Fatal):
    code = "stopped_by_fixer"


class StorageError(Fatal):
    status, code = 503, "storage_error"


class Fenced(StorageError):
    """Another worker has taken the chat, and goes on with its runs."""


def error_for(code: str, detail: str) -> NarthexError:
    """A failed run's error, to be raised."""
    kinds = [NarthexError]
    for kind in kinds:
        kinds += kind.__subclasses__()
    return next((kind for kind in kinds if kind.code == code), NarthexError)(detail)


def innermost(error: BaseException) -> BaseException:
    """The first real error inside the groups that task groups wrap around it."""
    return innermost(error.exceptions[0]) if isinstance(error, BaseExceptionGroup) else error


def nearest(name: str, known: Iterable[str]) -> str:
    """A hint for someone who wrote `name` and meant one of `known`."""
    names = sorted(known)
    close = get_close_matches(name, names, n=1)
    return f"Did you mean '{close[0]}'?" if close else f"Known: {', '.join(names) or 'none'}."


def describe(problems: Iterable[Mapping[str, Any]]) -> str:
    """Pydantic's validation errors as one line that names the fields and repeats no values."""
    lines = [f"{'.'.join(map(str, problem['loc']))}: {problem['msg']}".removeprefix(": ") for problem in problems]
    return "; ".join(lines[:5]).replace("Value error, ", "")
