"""The team's saved model keys in a local run: counted on beforehand, and used once the lease brings them."""

import asyncio
from collections.abc import Callable, Sequence
from contextlib import suppress

from housecall.device.connecting import Connecting
from housecall.engine.rig import Site
from housecall.errors import HousecallError, UsageError
from housecall.protocol.frames import EvalJob
from housecall.protocol.models import Model
from housecall.protocol.providers import SavedKeys, key_variable, providers_of
from housecall.protocol.targets import AnyTarget, ModelTarget

# Passes the checks before a run. No call is made with it: every lease replaces it first.
_STAND_IN = "saved-for-the-team"
_NOT_NAMED = (
    "A saved key comes only for the providers that the run itself names, and this target was chosen on the device. "
    "If the team has saved {} already, export it here all the same."
)


async def expect_saved_keys(
    site: Site, models: Sequence[Model], server: Connecting | None, say: Callable[[str], None]
) -> None:
    """Let the checks that follow pass for keys that the team has. The server is asked only if they would fail."""
    lacking = {variable for variable in _variables(models) if not site.settings.get(variable, "").strip()}
    if not lacking or server is None:
        return
    with suppress(UsageError):
        await asyncio.to_thread(site.models.require, models)
        return
    try:
        saved = (await (await server()).get("/model-keys", SavedKeys)).keys
    except HousecallError as error:
        say(site.redact(f"Cannot look for a key that the team has saved. {error}"))
        return
    for key in saved:
        if key.problem and key.variable in lacking:
            say(key.problem)
    site.models.supply({key.variable: _STAND_IN for key in saved if not key.problem})


async def use_leased_keys(site: Site, models: Sequence[Model], job: EvalJob) -> None:
    """Only those of this run's own providers. If one has gone since the check, the run waits to be resumed."""
    keys = {variable: job.env[variable] for variable in _variables(models) if variable in job.env}
    site.redact.add(*keys.values())
    site.models.supply(keys)
    try:
        await asyncio.to_thread(site.models.require, models)
    except UsageError as error:
        raise HousecallError(site.redact(with_key_problems(error, job))) from None


def with_key_problems(error: UsageError, job: EvalJob, offered: AnyTarget | None = None) -> str:
    """The message, and for each variable that it names, why the team's key did not come."""
    own = _variables([offered]) if isinstance(offered, ModelTarget) else []
    problems = {variable: _NOT_NAMED.format(variable) for variable in own if variable not in job.env} | job.env_problems
    return "\n".join([str(error), *(why for variable, why in problems.items() if variable in str(error))])


def _variables(models: Sequence[Model]) -> list[str]:
    return [key_variable(provider) for provider in providers_of(models)]
