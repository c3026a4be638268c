"""The environment that a child gets: the caller's, without any Housecall credential. A check gets less."""

import re
from collections.abc import Mapping

from housecall.protocol.credentials import secrets_of

_CREDENTIALS = frozenset(
    f"HOUSECALL_{name}"
    for name in ("API_KEY", "SECRET_KEY", "FALLBACK_SECRET_KEY", "METRICS_TOKEN", "DATABASE_URL", "STORAGE_URL")
)

# A token as a word of its own, or one of full length anywhere. A folder named hcr_x must not cost a child its PATH.
_PREFIX = r"(?:hc_live_|hcev_|hcr_)"
_TOKEN = re.compile(rf"(?<![\w/.-]){_PREFIX}[\w-]|{_PREFIX}[\w-]{{24}}", re.ASCII)

_PROVIDER_KEY = re.compile(
    r".*_API_(KEY|TOKEN)|AWS_(ACCESS_KEY_ID|SECRET_ACCESS_KEY|SESSION_TOKEN|BEARER_TOKEN_BEDROCK)|HF_TOKEN"
    r"|ANTHROPIC_AUTH_TOKEN|CLAUDE_CODE_OAUTH_TOKEN|AZURE_(\w*AD_TOKEN|CLIENT_SECRET)|GOOGLE_APPLICATION_CREDENTIALS",
    re.IGNORECASE,
)


def kept_from_check(env: Mapping[str, str], command: str) -> set[str]:
    """The variables that a check does not get, since it runs what an agent wrote.

    It never gets a provider's key. It gets another secret if its command names the variable, and the proxies always.
    """
    named = set(re.findall(r"\w+", command))
    return {
        name
        for name, value in env.items()
        if _PROVIDER_KEY.fullmatch(name)
        or (name not in named and not name.upper().endswith("_PROXY") and secrets_of(name, value))
    }


def child_environment(env: Mapping[str, str]) -> dict[str, str]:
    # Settings are read without regard to case, so a credential may be spelled either way.
    return {name: value for name, value in env.items() if name.upper() not in _CREDENTIALS and not _TOKEN.search(value)}
