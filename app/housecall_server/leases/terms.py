"""How long a runner's leases last."""

from collections.abc import Collection
from typing import NamedTuple

from housecall.protocol.wire.frames import AGENT_EVAL_V1, SUITE_V1
from housecall_server.settings import Settings


class Terms(NamedTuple):
    lease_seconds: float
    offer_seconds: float  # until the first callback


def runs_only_assert_ai(capabilities: Collection[str] | None) -> bool:
    return capabilities is not None and AGENT_EVAL_V1 in capabilities and SUITE_V1 not in capabilities


def terms_for(capabilities: Collection[str], settings: Settings) -> Terms:
    """A third-party runner beats every 20 s, and sends its first beat only once assert-ai has started."""
    if runs_only_assert_ai(capabilities):
        return Terms(settings.assert_ai_lease_seconds, settings.assert_ai_lease_seconds)
    return Terms(settings.lease_seconds, min(settings.offer_seconds, settings.lease_seconds))
