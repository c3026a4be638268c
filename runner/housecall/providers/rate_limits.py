"""Wait until a provider's rate limit lets a call through."""

from asyncio import sleep
from collections.abc import Awaitable, Callable
from time import monotonic

from housecall.net.retry import Retries
from housecall.providers.chat import Reply
from housecall.providers.failures import Cause, ModelFailure, RateLimited

# How long a model may refuse every call. Too low, and a limit by the minute ends the run; too high, and a daily
# quota leaves it hanging.
PATIENCE_SECONDS = 120
# For one call, while others get through. Too low, and a run with more workers than its limit allows loses trials.
LONGEST_TURN_SECONDS = 15 * 60
# Refused requests count against some limits, so the waits grow longer than those after an outage.
_WAITS = Retries(count=None, longest_wait=20)


class RateLimits:
    """A limit lasts for a time, whatever the number of tries, so these waits use up none of a model's retries."""

    def __init__(self) -> None:
        self._last_reply: dict[str, float] = {}

    async def wait_out(self, model: str, attempt: Callable[[], Awaitable[Reply]], *, patient: bool) -> Reply:
        """Call `attempt` until it raises no RateLimited. Raises ModelFailure when it is time to give up."""
        first, refusals = 0.0, 0
        while True:
            try:
                reply = await attempt()
            except RateLimited as limit:
                now = monotonic()
                first, refusals = first if refusals else now, refusals + 1
                if not patient or now - first >= LONGEST_TURN_SECONDS:
                    raise limit.failure from None
                if now - max(first, self._last_reply.get(model, first)) >= PATIENCE_SECONDS:
                    message = f"{model} has refused every call for {PATIENCE_SECONDS // 60} minutes. {limit.failure}"
                    raise ModelFailure(Cause.QUOTA, message) from None
                await sleep(max(limit.after or 0, _WAITS.backoff(refusals)))
            else:
                self._last_reply[model] = monotonic()
                return reply
