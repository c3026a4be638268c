"""The AWS_* variables, checked here because the S3 client panics at one that cannot go into a request."""

import os
import re
from urllib.parse import urlsplit

from housecall_server.errors import StartupError

_ENDPOINTS = ("AWS_ENDPOINT", "AWS_ENDPOINT_URL", "AWS_ENDPOINT_URL_S3")
_WORDS = ("AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY", "AWS_SESSION_TOKEN", "AWS_REGION", "AWS_DEFAULT_REGION")


def check_variables() -> None:
    for name in _ENDPOINTS:
        if name in os.environ and not _is_address(os.environ[name]):
            raise StartupError(
                f"{name} is not valid: must be an address such as https://s3.example.com or http://s3:8333. "
                "Correct it, or unset it to use AWS."
            )
    for name in _WORDS:
        if not re.fullmatch(r"[!-~]*", os.environ.get(name, "")):
            raise StartupError(f"{name} is not valid: must be one word of ASCII. Look for a line break at its end.")


def _is_address(value: str) -> bool:
    try:
        parts = urlsplit(value)
        return bool(re.fullmatch(r"https?://[\w.:/\[\]%~-]+", value, re.ASCII) and parts.hostname and parts.port != 0)
    except ValueError:
        return False
