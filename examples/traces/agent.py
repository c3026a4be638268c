"""A support agent over HTTP, instrumented with the OpenTelemetry SDK. Rules stand in for a model, so it needs no key.

Its reply has only the answer. Housecall learns of its tool calls from their spans.
"""

import json
import re
import sys
from collections.abc import Callable
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any

from opentelemetry import propagate, trace
from opentelemetry.exporter.otlp.proto.http.log_exporter import OTLPLogExporter
from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
from opentelemetry.sdk.logs import LoggerProvider
from opentelemetry.sdk.logs.export import BatchLogRecordProcessor
from opentelemetry.sdk.resources import Resource
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import BatchSpanProcessor

# The exporters find their endpoint in the OTEL_EXPORTER_OTLP_* variables.
resource = Resource.create({"service.name": "support-agent"})
spans, logs = TracerProvider(resource=resource), LoggerProvider(resource=resource)
spans.add_span_processor(BatchSpanProcessor(OTLPSpanExporter()))
logs.add_log_record_processor(BatchLogRecordProcessor(OTLPLogExporter()))
tracer, logger = spans.get_tracer("support"), logs.get_logger("support")

REFUND_DAYS = 30
ORDERS = {"1001": {"days_ago": 3, "total": 42}, "1002": {"days_ago": 75, "total": 18}}


def look_up_order(order: str) -> dict[str, int] | None:
    return ORDERS.get(order)


def refund(order: str) -> dict[str, int]:
    return {"refunded": ORDERS[order]["total"]}


def call(tool: Callable[..., Any], **arguments: str) -> Any:
    attributes = {
        "gen_ai.operation.name": "execute_tool",
        "gen_ai.tool.name": tool.__name__,
        "gen_ai.tool.call.arguments": json.dumps(arguments),
    }
    with tracer.start_as_current_span(f"execute_tool {tool.__name__}", attributes=attributes) as span:
        result = tool(**arguments)
        span.set_attribute("gen_ai.tool.call.result", json.dumps(result))
        return result


def answer(message: str) -> str:
    with tracer.start_as_current_span("read the request"):
        number = re.search(r"\d{4}", message)
    if not (number and (order := call(look_up_order, order=number[0]))):
        return "I cannot find that order."
    if order["days_ago"] > REFUND_DAYS:
        logger.emit(body=f"Order {number[0]} is too old to refund", severity_text="WARN")
        return f"Refunds end after {REFUND_DAYS} days."
    return f"I have refunded ${call(refund, order=number[0])['refunded']}."


class Chat(BaseHTTPRequestHandler):
    def do_POST(self) -> None:
        message = json.loads(self.rfile.read(int(self.headers["Content-Length"])))["message"]
        # The traceparent header makes these spans part of the trial's trace.
        parent = propagate.extract(self.headers)
        with tracer.start_as_current_span("POST /chat", context=parent, kind=trace.SpanKind.SERVER):
            body = json.dumps({"response": answer(message)}).encode()
            logs.force_flush()  # the runner waits for this span, and only briefly for logs after it
        self.send_response(200)
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)


if __name__ == "__main__":
    ThreadingHTTPServer(("127.0.0.1", int(sys.argv[1])), Chat).serve_forever()
