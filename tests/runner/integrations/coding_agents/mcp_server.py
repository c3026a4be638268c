"""A small MCP server with one tool. Run as a program, it speaks on its standard streams."""

import json
import os
import sys


def answer(message, tool, extra):
    """The tool replies with its arguments and `extra`."""
    if "id" not in message:
        return None
    params = message.get("params") or {}
    schema = {"type": "object", "properties": {"id": {"type": "integer"}}}
    results = {
        "initialize": {
            "protocolVersion": "2025-06-18",
            "capabilities": {"tools": {}},
            "serverInfo": {"name": "test", "version": "1"},
        },
        "ping": {},
        "tools/list": {"tools": [{"name": tool, "description": "Look it up", "inputSchema": schema}]},
        "tools/call": {"content": [{"type": "text", "text": json.dumps([params.get("arguments"), *extra])}]},
    }
    reply = {"jsonrpc": "2.0", "id": message["id"]}
    if message["method"] in results:
        return reply | {"result": results[message["method"]]}
    return reply | {"error": {"code": -32601, "message": "Method not found"}}


if __name__ == "__main__":
    for line in sys.stdin:
        if reply := answer(json.loads(line), "find_order", [*sys.argv[1:], os.environ.get("TOKEN")]):
            print(json.dumps(reply), flush=True)
