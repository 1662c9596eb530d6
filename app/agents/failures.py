"""What a model's error calls for."""

import random
import re

from pydantic_ai import ModelResponse, UserError
from pydantic_ai.capabilities import TRANSIENT_MODEL_ERRORS
from pydantic_ai.exceptions import ModelAPIError, ModelConnectionError, ModelContextWindowExceededError, ModelHTTPError
from pydantic_ai.models import Model

RETRIES = 3
FIRST_DELAY = 0.5
LONGEST_DELAY = 30
ALWAYS_SAY_WHY_THEY_STOP = ("anthropic", "google", "openai")
BROKEN_OFF = ("error", "abort", "cancelled", "failed", "insufficient_system_resource")
# As Ollama, llama.cpp, vLLM and OpenRouter put it.
NO_TOOLS = re.compile(r"not support (tools|tool (use|calling)|function calling)|requires --|support tool use", re.I)


def check_whole(response: ModelResponse, model: Model) -> None:
    """pydantic-ai takes whatever text has come for the answer, however it ended."""
    reasons = [response.finish_reason, (response.provider_details or {}).get("finish_reason")]
    if response.finish_reason == "content_filter":
        raise ModelAPIError(model.model_name, "The provider's content filter stopped the response.")
    if any(reason in BROKEN_OFF for reason in reasons) or (
        not any(reasons) and model.system in ALWAYS_SAY_WHY_THEY_STOP
    ):
        raise ModelConnectionError(model.model_name, "The response was cut off.")


def retry_delay(error: Exception, retries: int) -> float | None:
    """How long to wait before asking the same model again, or None if that is no use."""
    status = error.status_code if isinstance(error, ModelHTTPError) else 0
    if retries == RETRIES or not (isinstance(error, TRANSIENT_MODEL_ERRORS) or status >= 500):
        return None
    return backoff(retries, getattr(error, "retry_after", None))


def backoff(retries: int, retry_after: float | None) -> float | None:
    """None if the wait that was asked for is too long."""
    delay = retry_after or FIRST_DELAY * 2**retries * random.uniform(0.75, 1.25)
    return delay if delay <= LONGEST_DELAY else None


def is_overflow(error: Exception) -> bool:
    llama_cpp = getattr(error, "provider_error_type", None) == "exceed_context_size_error"
    return llama_cpp or isinstance(error, ModelContextWindowExceededError)


def lacks_tools(error: Exception) -> bool:
    said = str(error.body) if isinstance(error, ModelHTTPError) else ""
    return "tool" in said and bool(NO_TOOLS.search(said))


def refused_content(error: BaseException | None) -> bool:
    """Whether the request was refused for what it held. llama.cpp and Ollama refuse an image with a 500."""
    if isinstance(error, ModelHTTPError):
        return error.status_code in (400, 413, 415, 422) or "image" in str(error.body).lower()
    return isinstance(error, UserError)
