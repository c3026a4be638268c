"""Mask the attributes of spans and logs that are credentials by their names."""

import re
from contextlib import suppress
from typing import Any

from housecall.protocol.credentials import Secrecy, secrecy_of, secrets_in_json
from housecall.protocol.text import as_text, json_excess, parse_json
from housecall.protocol.tokens import looks_random
from housecall.redaction import MASK

_MAX_NAME_CHARS = 200
# Each is searched for in the whole trace, so an agent could make that slow with more, or with longer ones.
_MAX_SECRETS = 32
_MAX_SECRET_CHARS = 8000
# Of a model's vocabulary, or of a listing's next page.
_OTHER_TOKEN = re.compile(r"(new|next|first|last|stop|eos|bos|pad|page)[._-]?token$", re.IGNORECASE)
# Parsing every attribute that is JSON would be slow, and nearly none has such a key.
_SUSPECT_KEY = re.compile(r'(?:token|secret|password|key|authorization|cookie|signature)"\s*:', re.IGNORECASE)


def without_credentials(name: str, value: Any, secrets: set[str]) -> Any:
    """Also within a map, and within text that is JSON. What it masks, it adds to `secrets`."""
    name = name[-_MAX_NAME_CHARS:]
    if _is_credential(name, value):
        if len(secrets) < _MAX_SECRETS and len(as_text(value)) <= _MAX_SECRET_CHARS:
            secrets.update(secrets_in_json(value, name))
        return MASK
    if isinstance(value, dict):
        return {key: without_credentials(key, item, secrets) for key, item in value.items()}
    if isinstance(value, list):
        return [without_credentials("", item, secrets) for item in value]
    if isinstance(value, str) and value.startswith(("{", "[")) and _SUSPECT_KEY.search(value):
        with suppress(ValueError):
            parsed = parse_json(value)
            if not json_excess(parsed) and (masked := without_credentials("", parsed, secrets)) != parsed:
                return as_text(masked)
    return value


def _is_credential(name: str, value: Any) -> bool:
    """Many attributes are called key or signature, so with such a name the value decides. Tokens are also counted."""
    if not (secrecy := secrecy_of(name)) or isinstance(value, bool | dict | None) or _OTHER_TOKEN.search(name):
        return False
    if isinstance(value, int | float):
        return secrecy is Secrecy.SURE and "token" not in name.lower()
    return secrecy is Secrecy.SURE or (secrecy is Secrecy.LIKELY and looks_random(as_text(value)))
