"""Replies for the `agent` fixture, in the forms that the protocols use."""

import json

from aiohttp import web

SSE, NDJSON = "text/event-stream", "application/x-ndjson"

CARD = {"url": "http://elsewhere.invalid/chat", "protocolVersion": "0.3.0", "capabilities": {"streaming": True}}
# What the routes beside the one that does the work say, by the end of their path.
DOCUMENTS = {
    "/agent-card.json": CARD,
    "/list-apps": ["orders"],
    "/sessions": {"id": "s1"},
    "/assistants/search": [{"graph_id": "orders"}],
    "/threads": {"thread_id": "t1"},
    "/input_schema": {"type": "object", "properties": {"messages": {"type": "array"}}},
}


def sse(*events):
    """Each event is data, or a name and data."""
    named = [event if isinstance(event, tuple) else (None, event) for event in events]
    return "".join(
        (f"event: {name}\n" if name else "") + f"data: {data if isinstance(data, str) else json.dumps(data)}\n\n"
        for name, data in named
    )


def ndjson(*events):
    return "\n".join(map(json.dumps, events))


def replying(*replies, content_type=SSE, **documents):
    """Gives these in turn, and the last from then on. Text is a stream, and anything else is JSON."""
    left, documents = list(replies), DOCUMENTS | {f"/{name}": document for name, document in documents.items()}

    def answer(body, request):
        for end, document in documents.items():
            if request.path.endswith(end):
                return web.json_response(document)
        reply = left.pop(0) if len(left) > 1 else left[0]
        if isinstance(reply, web.Response):
            return reply
        return (
            web.Response(text=reply, content_type=content_type) if isinstance(reply, str) else web.json_response(reply)
        )

    return answer


def calls_of(answer):
    return [(call.name, call.args, call.result) for call in answer.tool_calls]
