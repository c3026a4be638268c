"""OTLP in JSON, written by hand, so that a test can send what no SDK would. It also runs as a `cmd:` agent."""

import json
import os
import socket
import sys
import urllib.error
import urllib.request
from pathlib import Path

SECOND = 10**9
NOON = 1_800_000_000 * SECOND


def pairs(attributes):
    return [{"key": key, "value": {"stringValue": value}} for key, value in attributes.items()]


def span(traceparent, number, parent=None, *, name="step", start=0, seconds=1, attributes=None, **fields):
    """Span `number`, under span `parent` or else under the traceparent's."""
    _, trace_id, given, _ = traceparent.split("-")
    return {
        "traceId": trace_id,
        "spanId": f"{number:016x}",
        "parentSpanId": f"{parent:016x}" if parent else given,
        "name": name,
        "startTimeUnixNano": str(NOON + int(start * SECOND)),
        "endTimeUnixNano": str(NOON + int((start + seconds) * SECOND)),
        "attributes": pairs(attributes or {}),
    } | fields


def tool(name, **args):
    named = {"gen_ai.operation.name": "execute_tool", "gen_ai.tool.name": name}
    return named | ({"gen_ai.tool.call.arguments": json.dumps(args)} if args else {})


def batch(*spans):
    return json.dumps({"resourceSpans": [{"scopeSpans": [{"spans": spans}]}]}).encode()


def post(url, body, headers=None):
    """The status and the bytes."""
    request = urllib.request.Request(url, body, {"Content-Type": "application/json"} | (headers or {}))
    try:
        with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(request, timeout=60) as response:
            return response.status, response.read()
    except urllib.error.HTTPError as error:
        return error.code, error.read()


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


def act(said):
    """Unless told `silent`, export one span with a call of the tool that the input names, and a secret."""
    parent, secret = os.environ["TRACEPARENT"], os.environ.get("SHOP_API_KEY", "")
    if said != "silent":
        top = span(parent, 1, name=f"heard {said}", attributes={"header": f"Bearer {secret}"})
        post(os.environ["OTEL_EXPORTER_OTLP_TRACES_ENDPOINT"], batch(span(parent, 2, 1, attributes=tool(said)), top))
    if said == "crash":
        sys.exit(1)
    Path(os.environ["HOUSECALL_OUTPUT_DIR"], "made.txt").write_text("a file")
    print("the answer")


if __name__ == "__main__":
    act(sys.stdin.read())
