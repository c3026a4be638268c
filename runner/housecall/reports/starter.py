"""The first suite of a project, as YAML."""

import io
from importlib.resources import files
from typing import Any

from ruamel.yaml import YAML

from housecall.protocol.http_target import HttpTarget
from housecall.protocol.targets import AnyTarget, CommandTarget, ModelTarget, NamedTarget, PythonTarget


def starter_suite(name: str, target: AnyTarget) -> str:
    cases = files(__package__).joinpath("starter.yaml").read_text(encoding="utf-8")
    return f"{_dump({'name': name})}\n# The agent under test.\n{target_yaml(target)}\n{cases}"


def target_yaml(target: AnyTarget) -> str:
    return _dump({"target": _shortest(target)})


def _shortest(target: AnyTarget) -> Any:
    written = target.as_written()
    match target:
        case HttpTarget():
            del written["type"]
            return target.url if written.keys() == {"url"} and target.url.startswith("http") else written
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
