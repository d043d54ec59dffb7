"""Give this process a tracer, so that its spans have ids for events to carry."""

from opentelemetry import trace
from opentelemetry.sdk.resources import Resource
from opentelemetry.sdk.trace import TracerProvider


def set_up(process: str) -> None:
    resource = Resource.create({"service.namespace": "rung", "service.name": f"rung-{process}"})
    trace.set_tracer_provider(TracerProvider(resource=resource))
