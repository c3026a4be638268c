"""The environment that a child gets: the caller's, without any Housecall credential."""

import re
from collections.abc import Mapping

_CREDENTIALS = frozenset(
    f"HOUSECALL_{name}"
    for name in ("API_KEY", "SECRET_KEY", "FALLBACK_SECRET_KEY", "METRICS_TOKEN", "DATABASE_URL", "STORAGE_URL")
)

# A token as a word of its own, or one of full length anywhere. A folder named hcr_x must not cost a child its PATH.
_PREFIX = r"(?:hc_live_|hcev_|hcr_)"
_TOKEN = re.compile(rf"(?<![\w/.-]){_PREFIX}[\w-]|{_PREFIX}[\w-]{{24}}", re.ASCII)


def child_environment(env: Mapping[str, str]) -> dict[str, str]:
    # Settings are read without regard to case, so a credential may be spelled either way.
    return {name: value for name, value in env.items() if name.upper() not in _CREDENTIALS and not _TOKEN.search(value)}
