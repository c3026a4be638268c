"""Turn a lease on foreign work into something that the engine can execute."""

import hashlib
import platform
from collections.abc import AsyncIterator, Callable, Mapping
from contextlib import asynccontextmanager
from pathlib import Path
from pkgutil import resolve_name
from typing import NamedTuple

from pydantic import ValidationError

from housecall.device.daemon.policy import Forbidden, Policy, Unprepared, not_understood
from housecall.device.lease.job import Executable
from housecall.device.lease.lease import Lease
from housecall.device.lease.recorder import LeasedRun
from housecall.device.local.sessions import with_key_problems
from housecall.engine.preflight import prepare_run
from housecall.errors import UsageError
from housecall.protocol.limits import MAX_SUITE_BYTES, describe_size
from housecall.protocol.suite.cases import Case, StoredCases, load_cases
from housecall.protocol.wire.assert_ai import ASSERT_AI
from housecall.suites.warnings import find_warnings
from housecall.system.processes.python.in_process import InProcessFunctions
from housecall.system.project import open_project


class _Engine(NamedTuple):
    """The names of two functions, which are imported on first use."""

    admit: str  # like `admit_foreign`
    capabilities: str  # like `engine_capabilities`


_OTHER_ENGINES = {
    ASSERT_AI: _Engine(
        admit="housecall.integrations.assert_ai.run:admit_harness",
        capabilities="housecall.integrations.assert_ai.install:harness_capability",
    ),
}


async def engine_capabilities(folder: Path, env: Mapping[str, str], say: Callable[[str], None]) -> dict[str, bool]:
    """What to tell the server about the other engines that are installed here."""
    found: dict[str, bool] = {}
    for engine in _OTHER_ENGINES.values():
        found |= await resolve_name(engine.capabilities)(folder, env, say)
    return found


@asynccontextmanager
async def admit_foreign(
    lease: Lease, *, policy: Policy, folder: Path, env: Mapping[str, str], own: InProcessFunctions | None = None
) -> AsyncIterator[Executable]:
    """Raises UsageError to refuse. Each run gets new children and a new model client, so it sees today's code."""
    if (engine := _OTHER_ENGINES.get(lease.job.engine)) and not own:
        async with resolve_name(engine.admit)(lease, policy=policy, folder=folder, env=env) as assignment:
            yield assignment
        return
    asked = policy.read(lease.job)
    if isinstance(asked.cases, StoredCases):
        asked = asked.model_copy(update={"cases": await _fetch_cases(lease, asked.cases)})
    spec = policy.admit(asked)
    if own:  # nothing tells the cache when a function in memory has changed
        spec = spec.model_copy(update={"cache": False})
    offered = spec.target if asked.target.is_reference else None
    async with open_project(folder, env, lease.job.env, own) as project:
        if asked.target.is_reference:
            # Of an offered target only the name leaves the device, also in errors.
            project.redact.rename(spec.target.describe(), policy.name_of(asked.target))
        try:
            await prepare_run(project, spec)
        except UsageError as error:
            lacking = with_key_problems(error, lease.job, offered)
            raise Unprepared(project.redact(f"On the device {platform.node()}: {lacking}")) from None
        yield LeasedRun(spec, project, resumable=True, notes=[doubt.message for doubt in find_warnings(spec)])


async def _fetch_cases(lease: Lease, stored: StoredCases) -> list[Case]:
    if stored.size > MAX_SUITE_BYTES:
        raise Forbidden(f"The run's cases are past the limit of {describe_size(MAX_SUITE_BYTES)}. Split the suite.")
    blob = await lease.download(stored.sha256, stored.size)
    if hashlib.sha256(blob).hexdigest() != stored.sha256:
        raise Forbidden("The run's cases do not match their hash. Submit the run again.")
    try:
        return list(load_cases(blob))
    except ValidationError as error:
        raise not_understood(error) from None
