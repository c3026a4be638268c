"""Read the spans and log records of an OTLP/HTTP request, in protobuf or JSON, within limits."""

import base64
import math
import zlib
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any, TypeVar

from google.protobuf import json_format
from google.protobuf.message import DecodeError, Message
from opentelemetry.proto.collector.logs.v1.logs_service_pb2 import ExportLogsServiceRequest
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest
from opentelemetry.proto.common.v1.common_pb2 import AnyValue, KeyValue
from opentelemetry.proto.trace.v1.trace_pb2 import Span, Status

from housecall.protocol.limits import MIB, describe_size
from housecall.protocol.text import as_text, parse_json

PROTOBUF = "application/x-protobuf"
JSON = "application/json"

# The SDKs send at most 512 spans at once, which may each hold a prompt.
MAX_BATCH_BYTES = 16 * MIB
MAX_BATCH_ITEMS = 20_000

_LEVELS = ("TRACE", "DEBUG", "INFO", "WARN", "ERROR", "FATAL")

Request = TypeVar("Request", bound=Message)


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


class BatchRefused(Exception):
    """The message completes a sentence that begins "A batch". It quotes nothing from the batch."""

    def __init__(self, status: int, message: str) -> None:
        super().__init__(message)
        self.status = status


def too_large() -> BatchRefused:
    limits = f"{describe_size(MAX_BATCH_BYTES)} or {MAX_BATCH_ITEMS:,} items"
    return BatchRefused(413, f"was past the limit of {limits}. Lower OTEL_BSP_MAX_EXPORT_BATCH_SIZE.")


def decompress(body: bytes, encoding: str) -> bytes:
    if encoding in ("", "identity"):
        return body
    if encoding not in ("gzip", "deflate"):
        raise BatchRefused(415, "had an unknown compression. Use gzip, or none.")
    stream = zlib.decompressobj(32 + zlib.MAX_WBITS)  # either header
    try:
        plain = stream.decompress(body, MAX_BATCH_BYTES + 1)
    except zlib.error:
        plain = b""
    if len(plain) > MAX_BATCH_BYTES:
        raise too_large()
    if not stream.eof or stream.unused_data:
        raise BatchRefused(400, f"was not one whole {encoding} stream. Check the exporter's compression.")
    return plain


def read_traces(body: bytes, media_type: str) -> Batch:
    batch = Batch()
    for resource in _parse(ExportTraceServiceRequest(), body, media_type).resource_spans:
        service = as_text(_attributes(resource.resource.attributes).get("service.name", ""))
        for scope in resource.scope_spans:
            for span in scope.spans:
                _require_room(batch, 1 + len(span.events))
                read = _span(span, service)
                for event in span.events:
                    log = ExportedLog(
                        read.trace_id, read.id, event.time_unix_nano, "", event.name, _attributes(event.attributes)
                    )
                    read.events.setdefault(log.text, {}).update(log.attributes)
                    batch.logs.append(log)
                batch.spans.append(read)
    return batch


def read_logs(body: bytes, media_type: str) -> Batch:
    batch = Batch()
    for resource in _parse(ExportLogsServiceRequest(), body, media_type).resource_logs:
        for record in (record for scope in resource.scope_logs for record in scope.log_records):
            _require_room(batch, 1)
            number, said = record.severity_number, _value(record.body)
            batch.logs.append(
                ExportedLog(
                    trace_id=_hex(record.trace_id, 16),
                    span=_hex(record.span_id, 8),
                    at=record.time_unix_nano or record.observed_time_unix_nano,
                    level=record.severity_text or (_LEVELS[(number - 1) // 4] if 1 <= number <= 24 else ""),
                    text=record.event_name if said is None else as_text(said),
                    attributes=_attributes(record.attributes),
                )
            )
    return batch


def _require_room(batch: Batch, more: int) -> None:
    if len(batch.spans) + len(batch.logs) + more > MAX_BATCH_ITEMS:
        raise too_large()


def _parse(request: Request, body: bytes, media_type: str) -> Request:
    try:
        if media_type == PROTOBUF:
            request.ParseFromString(body)
        elif isinstance(document := parse_json(body), dict):
            json_format.ParseDict(document, request, ignore_unknown_fields=True)
        else:
            raise ValueError("not an object")
    except (DecodeError, json_format.ParseError, ValueError, TypeError, OverflowError):
        raise BatchRefused(400, f"was not OTLP in {media_type}. Check the exporter's protocol.") from None
    return request


def _span(span: Span, service: str) -> ExportedSpan:
    trace_id, span_id = _hex(span.trace_id, 16), _hex(span.span_id, 8)
    if not (trace_id and span_id):
        raise BatchRefused(400, "had a span without valid ids. A trace id has 32 hex digits, and a span id 16.")
    return ExportedSpan(
        trace_id=trace_id,
        id=span_id,
        parent=_hex(span.parent_span_id, 8),
        name=span.name,
        service=service,
        start=span.start_time_unix_nano,
        end=span.end_time_unix_nano,
        error=(span.status.message or "Failed") if span.status.code == Status.STATUS_CODE_ERROR else None,
        attributes=_attributes(span.attributes),
    )


def _hex(raw: bytes, size: int) -> str:
    """Empty unless it is an id. OTLP's JSON has ids in hex, which protobuf's parser has taken for base64."""
    if len(raw) == size * 3 // 2:
        try:
            raw = bytes.fromhex(base64.b64encode(raw).decode())
        except ValueError:
            return ""
    return raw.hex() if len(raw) == size and any(raw) else ""


def _attributes(pairs: Iterable[KeyValue]) -> dict[str, Any]:
    return {pair.key: _value(pair.value) for pair in pairs}


def _value(value: AnyValue) -> Any:
    match kind := value.WhichOneof("value"):
        case None:
            return None
        case "array_value":
            return [_value(item) for item in value.array_value.values]
        case "kvlist_value":
            return _attributes(value.kvlist_value.values)
        case "bytes_value":
            return base64.b64encode(value.bytes_value).decode()
        case "double_value" if not math.isfinite(value.double_value):
            return str(value.double_value)
        case _:
            return getattr(value, kind)
