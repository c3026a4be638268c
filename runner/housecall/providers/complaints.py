"""Read what a server says is wrong, out of the many shapes that errors come in."""

import re
from dataclasses import dataclass
from typing import Any

from housecall.net.client import preview
from housecall.protocol.text import as_text, json_excess, parse_json
from housecall.providers.chat import dig, text_at

_MAX_BYTES = 64 * 1024
# Local servers are given keys such as "x" or "none", and hiding those would only garble the message.
_SHORTEST_SECRET = 8

# What providers say, for `Complaint.mentions`.
NO_CREDIT = (
    r"insufficient_quota|credit_balance_exhausted|spend_limit_(exceeded|reached)|usage_limit_exceeded"
    r"|credit balance is too low|specified (workspace )?api usage limits|billing_hard_limit|quotaid\W+\w+perday"
)
RATE_LIMIT = r"rate[ _-]?limit|throttl|too many requests"
NO_WORKSPACE = r"anthropic-workspace-id|\bworkspace\W+wrkspc_\w*\W+not found"
FILTERED = r"content_filter|responsibleaipolicyviolation|flagged|content_policy_violation|invalid_prompt"
TOO_LONG = (
    r"context[ _](length|size|window|limit)|(prompt|input) is too long|too many tokens|input token count"
    r"|string_above_max_length|reduce the length"
)
OUTPUT_LIMIT_REACHED = r"max_tokens or model output limit was reached"


@dataclass(frozen=True)
class Complaint:
    status: int
    message: str  # one line, for people
    words: str  # message and codes in lower case, for matching
    wait: float | None = None  # seconds, where the body asks for them

    def mentions(self, pattern: str) -> bool:
        return re.search(pattern, self.words) is not None


def read_complaint(status: int, body: bytes, key: str | None) -> Complaint:
    text = body[:_MAX_BYTES].decode(errors="replace")
    try:
        parsed = parse_json(text)
    except ValueError:
        parsed = None
    if json_excess(parsed):
        parsed = None
    if isinstance(parsed, list) and parsed:  # Gemini wraps its error in a list
        parsed = parsed[0]
    error = dig(parsed, "error") or parsed
    message = _message(error) or text
    if key and len(key) >= _SHORTEST_SECRET:
        message = message.replace(key, "[key]")
    if status == 200 and type(code := dig(error, "code")) is int and 400 <= code < 600:
        status = code  # a gateway that had already sent its headers
    codes = " ".join(as_text(dig(error, name) or "") for name in ("type", "code", "param", "details", "innererror"))
    delay = re.search(r'"retryDelay": "(\d{1,9}(?:\.\d+)?)s"', codes)
    return Complaint(status, preview(message), f"{message[:2000]} {codes}".lower(), float(delay[1]) if delay else None)


def _message(error: Any) -> str:
    if isinstance(error, str):
        return error
    detail = dig(error, "detail") or dig(error, "message", "detail")
    if isinstance(detail, list):
        # A validation error also echoes our input, whose words must not be taken for the server's.
        return "; ".join(f"{as_text(dig(item, 'loc'))}: {text_at(item, 'msg')}" for item in detail)
    # OpenRouter's own message is "Provider returned error"; the cause is beside it.
    parts = text_at(error, "message") or text_at(error, "detail"), text_at(error, "metadata", "raw")
    return " ".join(part for part in parts if part)
