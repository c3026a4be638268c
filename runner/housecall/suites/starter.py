"""The first suite of a project, as YAML."""

import io
import json
from importlib.resources import files
from typing import Any

from ruamel.yaml import YAML

from housecall.protocol.results.trials import Answer
from housecall.protocol.suite.targets import AnyTarget
from housecall.protocol.suite.templates import first_at


def starter_suite(name: str, target: AnyTarget, answer: Answer | None) -> str:
    """`answer` is what the agent replied to a greeting. For an MCP server, it lists the tools."""
    if answer and target.greeting_lists_tools:
        cases = _mcp_cases(answer.output["tools"])
    else:
        cases = files(__package__).joinpath("starter.yaml").read_text(encoding="utf-8")
    return f"{_dump({'name': name})}\n# The agent under test.\n{target_yaml(target)}\n{cases}"


def _mcp_cases(tools: list[Any]) -> str:
    """A call may change things, so the cases that make one are left as comments."""
    tools = [tool for tool in tools if isinstance(first_at(tool, ("name",)), str)]
    offers = {"type": "contains", "value": [tool["name"] for tool in tools] or "tools"}
    listing = _dump({"cases": [{"id": "lists-its-tools", "input": {"list": "tools"}, "checks": [offers]}]})
    lines = ["", "  # Now add calls, with real arguments and what each must answer."]
    for tool in tools:
        required = first_at(tool, ("inputSchema.required",))
        args = dict.fromkeys(map(str, required if isinstance(required, list) else ()), "...")
        lines += [f"  # - input: {json.dumps({'tool': tool['name'], 'args': args})}", "  #   expected: ..."]
    return listing + "\n".join(lines) + "\n"


def target_yaml(target: AnyTarget) -> str:
    return _dump({"target": target.shorthand()})


def _dump(value: dict[str, Any]) -> str:
    yaml = YAML()
    # Escapes keep any text on its own line, and leave nothing in the file that could steer a terminal.
    yaml.allow_unicode, yaml.width = False, 2**20
    yaml.indent(mapping=2, sequence=4, offset=2)
    text = io.StringIO()
    yaml.dump(value, text)
    return text.getvalue()
