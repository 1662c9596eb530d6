"""OpenTelemetry spans, which cost nothing until the process has a tracer provider."""

from collections.abc import Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager, nullcontext
from contextvars import ContextVar

from opentelemetry import propagate, trace
from opentelemetry.context import Context
from opentelemetry.trace.propagation.tracecontext import TraceContextTextMapPropagator

OPERATION = "gen_ai.operation.name"

current_run: ContextVar[str | None] = ContextVar("current_run", default=None)
"""For the log."""

_tracer, _w3c = trace.get_tracer("narthex"), TraceContextTextMapPropagator()
_nothing = nullcontext(trace.INVALID_SPAN)


def is_on() -> bool:
    return not isinstance(trace.get_tracer_provider(), trace.ProxyTracerProvider | trace.NoOpTracerProvider)


def span(name: str, attributes: Mapping[str, str], under: str | None = None) -> AbstractContextManager[trace.Span]:
    """Below the current span, or `under` a stored `traceparent`. An empty one begins a new trace."""
    return _span(name, attributes, under) if is_on() else _nothing


@contextmanager
def _span(name: str, attributes: Mapping[str, str], under: str | None) -> Iterator[trace.Span]:
    parent = None if under is None else _w3c.extract({"traceparent": under}, Context())
    # An error's text may quote what a user or a tool said, so only its type is kept.
    with _tracer.start_as_current_span(
        name, parent, attributes=attributes, record_exception=False, set_status_on_exception=False
    ) as current:
        try:
            yield current
        except Exception as error:
            fail(current, getattr(error, "code", None) or type(error).__name__)
            raise


def fail(span: trace.Span, kind: object) -> None:
    span.set_attribute("error.type", str(kind))
    span.set_status(trace.StatusCode.ERROR)


def is_an_agent(name: str, path: str) -> None:
    """Say so of the current span, which is that of a step."""
    if (current := trace.get_current_span()).is_recording():
        current.update_name(f"invoke_agent {name}")
        current.set_attributes({OPERATION: "invoke_agent", "gen_ai.agent.name": name, "narthex.step": path})


def traceparent() -> str | None:
    _w3c.inject(carrier := dict[str, str]())
    return carrier.get("traceparent")


def headers() -> dict[str, str]:
    """With which another service can go on with the current trace."""
    propagate.inject(carrier := dict[str, str]())
    return carrier
