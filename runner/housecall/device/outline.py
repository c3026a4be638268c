"""What the server is told of a local run: its cases, what its checks look for, and a label for the target."""

from collections.abc import Iterator, Sequence
from typing import Any

from housecall.engine.privacy import WITHHELD
from housecall.protocol.suite.cases import Case
from housecall.protocol.suite.checks.kinds import AnyCheck
from housecall.protocol.suite.spec import RunSpec
from housecall.protocol.text import map_text
from housecall.system.redaction import Redactor

_SETTINGS = {
    "suite",
    "run",
    "repeats",
    "concurrency",
    "timeout",
    "deadline",
    "pass_score",
    "side_effects",
    "gate",
    "max_cost",
    "rounds",
    "fail_fast",
    "store_content",
}
_NOT_STORED = {"type": "withheld", "description": WITHHELD}


def outline_config(spec: RunSpec, redact: Redactor) -> dict[str, Any]:
    """The run without its cases. Only what is listed here leaves, so a new key stays on the device by default."""
    config = spec.model_dump(mode="json", include=_SETTINGS, exclude_unset=True)
    config["target"] = {"type": "withheld", "label": redact(spec.target.describe())}
    config["checks"] = _outline_checks(spec.checks, redact) if spec.store_content else [_NOT_STORED]
    if behavior := spec.behavior:
        writer = {"model": behavior.model.name} if behavior.model else {}
        config["behavior"] = map_text(behavior.as_written(), redact) | writer
    if judges := spec.judges() or [model for model in spec.models() if model is not spec.target]:
        names = [{"name": member.name} for member in judges[0].members]
        config["judge"] = names if len(names) > 1 else names[0]
    return config


def outline_cases(spec: RunSpec, redact: Redactor) -> Iterator[dict[str, Any]]:
    for case in spec.inline_cases:
        yield outline_case(case, redact) if spec.store_content else {"id": case.id, "input": ""}


def outline_case(case: Case, redact: Redactor) -> dict[str, Any]:
    outline = {"id": case.id} | _content(case, ("input", "expected", "metadata", "tags", "xfail"), redact)
    if case.scenario:
        outline["scenario"] = {"goal": redact(case.scenario.goal), "max_turns": case.scenario.max_turns}
    if case.history:
        outline["history"] = [{"role": said.role, "content": redact(said.content)} for said in case.history]
    if case.turns:
        outline["turns"] = [_content(turn, ("input", "expected"), redact) for turn in case.turns]
    return outline


def _content(part: Any, keys: Sequence[str], redact: Redactor) -> dict[str, Any]:
    content = {key: map_text(getattr(part, key), redact) for key in keys if key in part.model_fields_set}
    if part.checks:
        content["checks"] = _outline_checks(part.checks, redact)
    return content


def _outline_checks(checks: Sequence[AnyCheck], redact: Redactor) -> list[dict[str, Any]]:
    return [
        {
            "type": "withheld",
            "name": redact(check.title),
            "weight": check.weight,
            "description": redact(check.describe()),
        }
        for check in checks
    ]
