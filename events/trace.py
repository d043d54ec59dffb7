"""W3C trace context, carried from an event to the work that it causes."""

from contextlib import AbstractContextManager

from opentelemetry import trace
from opentelemetry.trace.propagation.tracecontext import TraceContextTextMapPropagator

_TRACER = trace.get_tracer("rung")
_PROPAGATOR = TraceContextTextMapPropagator()


def span(name: str, parent: str | None) -> AbstractContextManager[trace.Span]:
    """A child of the span that `parent` names, or the root of a new trace."""
    context = _PROPAGATOR.extract({"traceparent": parent} if parent else {})
    return _TRACER.start_as_current_span(name, context=context)


def current_traceparent() -> str | None:
    carrier: dict[str, str] = {}
    _PROPAGATOR.inject(carrier)
    return carrier.get("traceparent")
