"""What a model's error calls for."""

import random

from pydantic_ai import UserError
from pydantic_ai.capabilities import TRANSIENT_MODEL_ERRORS
from pydantic_ai.exceptions import ModelContextWindowExceededError, ModelHTTPError

RETRIES = 3
FIRST_DELAY = 0.5
LONGEST_DELAY = 30


def retry_delay(error: Exception, retries: int) -> float | None:
    """How long to wait before asking the same model again, or None if that is no use."""
    status = error.status_code if isinstance(error, ModelHTTPError) else 0
    if retries == RETRIES or not (isinstance(error, TRANSIENT_MODEL_ERRORS) or status >= 500):
        return None
    delay = getattr(error, "retry_after", None) or FIRST_DELAY * 2**retries * random.uniform(0.75, 1.25)
    return delay if delay <= LONGEST_DELAY else None


def is_overflow(error: Exception) -> bool:
    llama_cpp = getattr(error, "provider_error_type", None) == "exceed_context_size_error"
    return llama_cpp or isinstance(error, ModelContextWindowExceededError)


def may_be_about_a_file(error: Exception) -> bool:
    """Whether the request was refused for what it held. llama.cpp and Ollama refuse an image with a 500."""
    if isinstance(error, ModelHTTPError):
        return error.status_code in (400, 413, 415, 422) or "image" in str(error.body).lower()
    return isinstance(error, UserError)
