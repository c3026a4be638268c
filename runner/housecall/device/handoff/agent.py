"""The one agent that a hand-off offers: found, and shown to be usable, before its token is spent."""

import asyncio
import hashlib
from dataclasses import dataclass

import aiohttp

from housecall.device.daemon.daemon import choose_offers, require_safe_to_offer
from housecall.device.discovery.candidates import Ask
from housecall.device.lease.job import Observer
from housecall.device.local.records import SessionRecord
from housecall.engine.rig import address_of, prepare_run
from housecall.errors import HousecallError, UsageError
from housecall.protocol.suite.http_target import HttpTarget, origin_of
from housecall.protocol.suite.spec import DEFAULT_RUN_NAME, RunSpec, SandboxMode
from housecall.protocol.suite.targets import AnyTarget, ModelTarget
from housecall.protocol.text import dump_json
from housecall.protocol.wire.devices import Discovery
from housecall.suites.project import PROJECT_FILE, load_project
from housecall.system.net.client import explain, never_connected
from housecall.system.project import Project
from housecall.targets.http.requests import to_url
from housecall.targets.templates import TemplateValues, read_variables

# An agent that takes the connection and is slower than this is taken for busy, not for down.
_ANSWER_SECONDS = 5


@dataclass(frozen=True)
class Agent:
    """`given` is the --target that named it. One that a search found is `searched`, and is recorded whole."""

    name: str
    target: AnyTarget
    discovery: Discovery
    fingerprint: str
    given: str | None
    searched: bool
    sandbox: SandboxMode | None = None  # as --sandbox gave it


async def find_agent(
    project: Project, given: str | None, observer: Observer, ask: Ask | None, sandbox: SandboxMode | None = None
) -> Agent:
    """By --target, or else in housecall.yaml, or else among the project's running processes."""
    if named := _named(project, given):
        agent = await _checked(project, *named, given=given, sandbox=sandbox)
        if not given:
            observer.note(f"Using {agent.discovery.label}, the target in {PROJECT_FILE}.")
        return agent

    from housecall.device.discovery.search import Search

    found = await Search(project, observer.say, ask).in_project()
    return await _checked(project, DEFAULT_RUN_NAME, found.target, discovery=found.record)


async def find_again(project: Project, record: SessionRecord) -> Agent:
    """The agent that the session began with, whatever has been started since."""
    given = record.overrides.get("target")
    agent = None
    if record.found_target:
        target = HttpTarget.model_validate(record.found_target)
        agent = await _checked(project, DEFAULT_RUN_NAME, target, discovery=record.discovery)
    elif named := _named(project, given):
        agent = await _checked(project, *named, given=given, sandbox=record.overrides.get("sandbox"))
    if agent is None or agent.fingerprint != record.fingerprint:
        raise UsageError(
            "The target has changed since the run began, so the results would not belong together. "
            "Undo the change to go on, or start a new run."
        )
    return agent


def _named(project: Project, given: str | None) -> tuple[str, AnyTarget] | None:
    if given is not None:
        return next(iter(choose_offers(project.folder, [given]).items()))
    file = load_project(project.folder)
    if not file.targets:
        return None
    name = file.choose(None)
    require_safe_to_offer(name, file.targets[name])
    return name, file.targets[name]


async def _checked(
    project: Project,
    name: str,
    target: AnyTarget,
    *,
    given: str | None = None,
    discovery: Discovery | None = None,
    sandbox: SandboxMode | None = None,
) -> Agent:
    try:
        await _require_usable(project, target, sandbox or "auto")
    except HousecallError as error:
        raise UsageError(project.redact(str(error))) from None
    fingerprint = hashlib.sha256(dump_json([target.as_written(), address_of(project, target)])).hexdigest()
    label = project.redact(target.describe())
    url, how = label if isinstance(target, HttpTarget) else None, "--target" if given else PROJECT_FILE
    told = discovery or Discovery(url=url, label=label, how=how)
    return Agent(name, target, told, fingerprint, given, searched=discovery is not None, sandbox=sandbox)


async def _require_usable(project: Project, target: AnyTarget, sandbox: SandboxMode) -> None:
    if isinstance(target, ModelTarget):
        return  # its key may be one that only a lease brings
    await prepare_run(project, RunSpec.model_construct(suite="", cases=[], target=target, sandbox=sandbox))
    if not isinstance(target, HttpTarget) or target.start:
        return
    # The root and not the agent's own route, where even a GET may be a question.
    values = TemplateValues({}, read_variables(target.templates(), project.settings))
    root = to_url(values.fill_url(origin_of(target.url))).origin()
    try:
        async with asyncio.timeout(_ANSWER_SECONDS), project.http.request("GET", root):
            pass
    except (aiohttp.ClientError, TimeoutError) as error:
        if never_connected(error):
            advice = "Start it, or correct the target, and run this command again."
            raise UsageError(f"Cannot reach {target.describe()}: {explain(error)}. {advice}") from None
