"""Spans and log records as they arrive, before they belong to a trial. Times are nanoseconds on the agent's clock."""

from dataclasses import dataclass, field
from typing import Any


@dataclass(frozen=True)
class ExportedSpan:
    trace_id: str
    id: str
    parent: str
    name: str
    service: str
    start: int
    end: int
    error: str | None
    attributes: dict[str, Any]
    events: dict[str, dict[str, Any]] = field(default_factory=dict)  # the attributes of its events, by their name


@dataclass(frozen=True)
class ExportedLog:
    trace_id: str
    span: str
    at: int
    level: str
    text: str
    attributes: dict[str, Any]


@dataclass
class Batch:
    """`logs` has the spans' events too."""

    spans: list[ExportedSpan] = field(default_factory=list)
    logs: list[ExportedLog] = field(default_factory=list)
