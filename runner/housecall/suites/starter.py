"""The first suite of a project, as YAML."""

import io
import json
from importlib.resources import files
from typing import Any

from ruamel.yaml import YAML

from housecall.protocol.results.trials import Answer
from housecall.protocol.suite.http_target import HttpTarget
from housecall.protocol.suite.targets import AnyTarget, CommandTarget, ModelTarget, NamedTarget, PythonTarget
from housecall.protocol.suite.templates import first_at


def starter_suite(name: str, target: AnyTarget, answer: Answer | None) -> str:
    """`answer` is what the agent replied to a greeting. For an MCP server, it lists the tools."""
    if answer and isinstance(target, HttpTarget) and target.shape == "mcp":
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
    return _dump({"target": _shortest(target)})


def _shortest(target: AnyTarget) -> Any:
    written = target.as_written()
    match target:
        case HttpTarget():
            del written["type"]
            return target.url if written.keys() == {"url"} and target.url.startswith(("http", "ws")) else written
        case NamedTarget():
            return target.name if (target.name or "").replace("-", "_").isidentifier() else written
        case PythonTarget() if len(written) == 2:
            return f"py:{target.function}"
        case CommandTarget() if len(written) == 2:
            return f"cmd:{target.run}"
        case ModelTarget() if len(written) == 2:
            return f"model:{target.name}"
    return written


def _dump(value: dict[str, Any]) -> str:
    yaml = YAML()
    # Escapes keep any text on its own line, and leave nothing in the file that could steer a terminal.
    yaml.allow_unicode, yaml.width = False, 2**20
    yaml.indent(mapping=2, sequence=4, offset=2)
    text = io.StringIO()
    yaml.dump(value, text)
    return text.getvalue()
