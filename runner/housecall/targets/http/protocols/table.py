"""The adapter of each `shape`, imported when it is first used."""

import re
from importlib import import_module
from typing import cast

from housecall.protocol.suite.http_target import Shape
from housecall.targets.http.adapter import Adapter

# Each is in the module of its shape's name. An unknown agent is greeted in this order.
ADAPTERS: dict[Shape, str] = {
    "housecall": "Housecall",
    "ag-ui": "AgUi",
    "vercel": "Vercel",
    "openai": "OpenAi",
    "responses": "Responses",
    "anthropic": "Anthropic",
    "ollama": "Ollama",
    "mcp": "Mcp",
    "websocket": "WebSocket",
    "a2a": "A2a",
    "adk": "Adk",
    "langgraph": "LangGraph",
    "langserve": "LangServe",
    "gradio": "Gradio",
}


def adapter_of(shape: Shape) -> type[Adapter]:
    module = import_module(f"{__package__}.{shape.replace('-', '_')}")
    return cast(type[Adapter], getattr(module, ADAPTERS[shape]))


def shape_of(received: str) -> Shape | None:
    """The protocol whose marks this reply has."""
    for shape in ADAPTERS:
        if (marks := adapter_of(shape).marks) and all(re.search(mark, received) for mark in marks):
            return shape
    return None
