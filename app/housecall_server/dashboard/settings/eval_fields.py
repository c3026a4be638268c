"""Eval settings as the fields of a form, which Settings and New eval both have."""

from decimal import Decimal
from typing import Any

from housecall.protocol.wire.library import EvalSettings
from housecall_server.dashboard.editing import checked, prose
from housecall_server.errors import Invalid
from housecall_server.pages.forms import Form

_LABELS = {
    "model": "Model",
    "judge_model": "Judge",
    "prompts": "Prompts",
    "scenarios": "Scenarios",
    "max_turns": "Turns",
    "concurrency": "Trials at once",
    "engine": "Engine",
    "context": "About your agent",
    "min_pass_rate": "Pass rate needed",
}


def as_fields(settings: EvalSettings) -> dict[str, str]:
    fields = {name: "" if (value := getattr(settings, name)) is None else str(value) for name in _LABELS}
    if share := fields["min_pass_rate"]:
        fields["min_pass_rate"] = f"{Decimal(share).scaleb(2).normalize():f}"
    return fields


def read_fields(form: Form) -> EvalSettings:
    """Only what the form holds is spelled out, so the rest stays as it is stored."""
    values: dict[str, Any] = {name: prose(form, name) for name in _LABELS if name in form}
    if "judge_model" in values:
        values["judge_model"] = values["judge_model"] or None
    if "min_pass_rate" in values:
        values["min_pass_rate"] = _share(values["min_pass_rate"])
    return checked(EvalSettings, values, _LABELS)


def _share(percent: str) -> float | None:
    """In decimal, since a gate compares exactly and 57.7 / 100 is not 0.577 in binary."""
    if not percent:
        return None
    try:
        if 0 <= (number := Decimal(percent)) <= 100:
            return float(number.scaleb(-2))
    except ArithmeticError:
        pass
    raise Invalid(f"{_LABELS['min_pass_rate']}: give a percentage from 0 to 100, or leave it empty.")
