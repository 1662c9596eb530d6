"""Exports traces as the standard `OTEL_*` variables say."""

from collections.abc import Mapping
from importlib.metadata import entry_points, version

from opentelemetry import trace
from opentelemetry.context import Context
from opentelemetry.sdk.resources import Resource
from opentelemetry.sdk.trace import Span, SpanProcessor, TracerProvider
from opentelemetry.sdk.trace.export import BatchSpanProcessor

from app.core.errors import ConfigError, nearest

OTLP = {"http/protobuf": "otlp_proto_http", "grpc": "otlp_proto_grpc"}


class _WithoutQueries(SpanProcessor):
    """What a person searches for is content too."""

    def on_start(self, span: Span, parent_context: Context | None = None) -> None:
        if "url.query" in (span.attributes or ()):
            span.set_attribute("url.query", "REDACTED")


def export_traces(variables: Mapping[str, str]) -> TracerProvider:
    resource = Resource.create({"service.version": version("narthex")})
    if str(resource.attributes["service.name"]).startswith("unknown_service"):
        resource = resource.merge(Resource({"service.name": "narthex"}))
    provider = TracerProvider(resource=resource)
    provider.add_span_processor(_WithoutQueries())
    installed = entry_points(group="opentelemetry_traces_exporter")
    for name in (variables.get("OTEL_TRACES_EXPORTER") or "otlp").lower().replace(",", " ").split():
        if (name := _otlp(variables) if name == "otlp" else name) not in installed.names:
            raise ConfigError(f"The trace exporter '{name}' is not installed. {nearest(name, installed.names)}")
        provider.add_span_processor(BatchSpanProcessor(installed[name].load()()))
    trace.set_tracer_provider(provider)
    return provider


def _otlp(variables: Mapping[str, str]) -> str:
    protocol = variables.get("OTEL_EXPORTER_OTLP_TRACES_PROTOCOL") or variables.get("OTEL_EXPORTER_OTLP_PROTOCOL")
    if (protocol := (protocol or "http/protobuf").strip()) not in OTLP:
        raise ConfigError(f"OTEL_EXPORTER_OTLP_PROTOCOL: '{protocol}' can't be used. {nearest(protocol, OTLP)}")
    return OTLP[protocol]
