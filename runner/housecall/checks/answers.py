"""How the rule checks read an answer as JSON, and quote things in their reasons."""

import json
from typing import Any

from housecall.checks.base import Evidence
from housecall.protocol.text import clip, parse_json

_SHOWN_CHARS = 120


def show(value: Any, limit: int = _SHOWN_CHARS) -> str:
    """Text in quotes and other values as JSON, so that 7 and "7" look different."""
    if isinstance(value, str):
        return f'"{clip(value, limit)}"'
    return clip(json.dumps(value, ensure_ascii=False), limit)


def answer_as_json(evidence: Evidence) -> Any:
    """The answer's JSON value. Raises ValueError, with a reason to show, if it has none."""
    if not isinstance(evidence.output, str):
        return evidence.output
    text = evidence.output.strip()
    try:
        return parse_json(text)
    except ValueError as error:
        cause = "it is wrapped in a code fence" if text.startswith("```") else clip(str(error), 100)
        raise ValueError(f"the answer {show(text)} is not JSON ({cause})") from None
