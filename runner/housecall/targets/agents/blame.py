"""Tell from what a coding agent reports whether its model's provider failed, and not the agent."""

import re
from typing import NamedTuple

from housecall.providers.complaints import FILTERED, NO_CREDIT, NO_WORKSPACE, RATE_LIMIT, TOO_LONG
from housecall.providers.diagnosis import NAME_THE_WORKSPACE
from housecall.targets.agents.access import Access

# Only where agents put a status, so that "stopped after 500 steps" is none.
_STATUS = re.compile(r"(?:^|\b(?:status|code|error|http)\W{1,4}|\()([45]\d\d)\b")
_NO_CREDIT = rf"{NO_CREDIT}|quota exceeded\. check your plan|(hit|reached) your (\w+ )?limit|add more credits"
_REFUSED = r"unauthori[sz]ed|authenticat|api[ _-]?key|not logged in"
_NOT_THERE = (
    r"connection (error|refused)|(unable to|cannot|could not) connect|econnrefused|enotfound|eai_again"
    r"|error sending request|fetch failed"
)
_OUTAGE = (
    r"overloaded|high demand|at capacity|server[ _]error|api_error|unavailable|bad gateway|provider returned error"
    r"|stream (error|disconnected|ended|closed)|connection.{0,20}(reset|lost|closed)|other side closed|^terminated"
    r"|socket hang up|network[ _]error|econnreset|etimedout|request timed out|insufficient_system_resource"
    r"|finish_reason: error"
)


class ProviderFault(NamedTuple):
    advice: str
    unreached: bool = False  # the address, the key or the model's name is wrong
    fatal: bool = False


def provider_fault(report: str, access: Access, program: str) -> ProviderFault | None:
    """None for a failure of the agent's own. As for a model target, those include a filtered or overlong prompt."""
    words, provider = report[:2000].lower(), access.provider
    status = int(found[1]) if (found := _STATUS.search(words)) else 0

    def says(pattern: str) -> bool:
        return re.search(pattern, words) is not None

    if says(NO_WORKSPACE):
        return ProviderFault(NAME_THE_WORKSPACE, fatal=True)
    if status == 402 or says(_NO_CREDIT):
        return ProviderFault("Add credit, raise the limit or wait until it resets, then run again.", fatal=True)
    if status == 429 or says(RATE_LIMIT):
        return ProviderFault(f"{provider.title} is limiting the rate. Lower concurrency, and retry the run.")
    if status < 500 and says(TOO_LONG) and not access.known:
        return ProviderFault(f"{program} is not told the context size of this model. Use one with a larger context.")
    if status < 500 and (says(FILTERED) or says(TOO_LONG)):
        return None
    if status in (401, 403) or (status < 500 and says(_REFUSED)):
        advice = f"Sign in to {program} again." if access.by_login else f"Check {provider.key_variable}."
        return ProviderFault(advice, unreached=True)
    if status == 404 or (not status and says(_NOT_THERE)):
        return ProviderFault(f"Check the model's name and {provider.url_variable}.", unreached=True)
    if status >= 500 or status == 408 or says(_OUTAGE):
        return ProviderFault(f"The call to {provider.title} failed. Retry the run later.")
    if status:
        return ProviderFault(f"{provider.title} rejected the request. Check that {program} supports this model.")
    return None
