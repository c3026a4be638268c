"""What executing a suite takes on this device, and the one place where a kind becomes running code."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from pathlib import Path
from typing import TYPE_CHECKING

from housecall.engine.referenced_files import require_hidden
from housecall.errors import UsageError
from housecall.protocol.secrets import secrets_in_json
from housecall.protocol.suite.agent_target import AgentTarget
from housecall.protocol.suite.grading import no_folder
from housecall.protocol.suite.http_target import HttpTarget, origin_of
from housecall.protocol.suite.spec import RunSpec, Skill
from housecall.protocol.suite.targets import AnyTarget, CommandTarget, ModelTarget, PythonTarget, WithheldTarget
from housecall.system.files import find_home
from housecall.system.processes.python.signatures import CHECK, TARGET
from housecall.system.processes.sandbox import UNCONFINED, Sandbox, find_sandbox
from housecall.system.project import Project, with_fallback
from housecall.system.providers.endpoints import split_name
from housecall.system.providers.prices import require_prices
from housecall.targets.base import Target
from housecall.targets.http.agent import HttpAgent
from housecall.targets.http.requests import require_addresses
from housecall.targets.python import PythonAgent
from housecall.targets.stored import AbsentAgent
from housecall.targets.templates import add_target_secrets, read_variables, require_case_values

if TYPE_CHECKING:
    from housecall.integrations.coding_agents.target import CodingAgent

_GET_A_SANDBOX = "Install the package bubblewrap on a Linux machine."


async def prepare_run(project: Project, spec: RunSpec) -> None:
    """Raise UsageError for whatever would stop this run, before anything is spent."""
    project.redact.add(*secrets_in_json(spec.config))
    await asyncio.to_thread(project.models.require, spec.models())  # it may have to import litellm
    if spec.max_cost is not None:
        await asyncio.to_thread(require_prices, spec.models())
    make_target(project, spec.target)
    for check in () if spec.target.has_folder else spec.written_checks():
        if check.needs_agent_folder:
            raise UsageError(f"In {spec.suite}, {no_folder(check, spec.target)}")
    if spec.world:
        from housecall.integrations.worlds.host import require_mcp

        require_mcp()
    if isinstance(spec.target, AgentTarget):
        coding_agent(project, spec.target).require()
        if spec.max_cost is not None:
            raise UsageError("A coding agent makes its own model calls, so max_cost could not hold them. Remove it.")
    if spec.sandbox == "required" or isinstance(spec.target, AgentTarget):
        await choose_sandbox(project, spec)
    if spec.target.runs_in_workspace:
        await asyncio.to_thread(require_hidden, project, spec)
    require_case_values(spec.target.templates(), spec.inline_cases)
    if isinstance(spec.target, PythonTarget):
        await project.python.load(spec.target.function, TARGET)
    for function in spec.python_functions():
        await project.python.load(function, CHECK)


async def choose_sandbox(project: Project, spec: RunSpec) -> Sandbox:
    """Raises UsageError if there is none, and the run must not go on without."""
    if spec.sandbox == "off":
        return UNCONFINED
    required, needs = spec.sandbox == "required", 'The suite has "sandbox: required"'
    if required and not (spec.target.runs_in_workspace or isinstance(spec.target, WithheldTarget)):
        raise UsageError(f"{needs}, and only a cmd: or agent: target can be confined. Change one of the two.")
    sandbox = await find_sandbox(project.env, hidden=[find_home(), project.folder, project.suite_dir])
    if sandbox.confined or not spec.target.runs_in_workspace:
        return sandbox
    if required:
        raise UsageError(f"{needs}, but {sandbox.why_not}. {_GET_A_SANDBOX}")
    if isinstance(spec.target, AgentTarget):
        raise UsageError(
            "A coding agent runs commands without asking, and there is no sandbox to confine it: "
            f"{sandbox.why_not}. {_GET_A_SANDBOX} Or let the agent read and change whatever you can, with "
            '"sandbox: off" in the suite, or --sandbox off where you start the run or the runner.'
        )
    return sandbox


def coding_agent(project: Project, spec: AgentTarget) -> "CodingAgent":
    from housecall.integrations.coding_agents.target import CodingAgent

    _variables(project, spec)
    return CodingAgent(spec, http=project.http, settings=project.settings, env=project.env, suite_dir=project.suite_dir)


@asynccontextmanager
async def open_target(
    project: Project, spec: AnyTarget, log: Path, skill: Skill | None = None
) -> AsyncIterator[Target]:
    """Raises AgentUnreachable if the agent has to be started, and does not come up. `log` takes its output."""
    if isinstance(spec, HttpTarget) and spec.start:
        from housecall.targets.http.started_agent import StartedAgent

        variables = _variables(project, spec)
        # The agent has to know the token that it will be sent, also where that stands in .env.
        env = with_fallback(project.env, variables)
        async with StartedAgent(spec, project.http, variables, project.folder, env, log) as agent:
            yield agent
    else:
        yield make_target(project, spec, skill)


def address_of(project: Project, spec: AnyTarget) -> list[str]:
    """What decides, outside the suite, which agent this is. Tokens are left out, since they rotate."""
    origin = origin_of(spec.url) if isinstance(spec, HttpTarget) else ""
    return list(read_variables(origin.rpartition("@")[2], project.settings).values())


def addresses_of(project: Project, spec: RunSpec) -> list[str | None]:
    """What decides, outside the suite, who answers and who judges."""
    own = [spec.target.model] if isinstance(spec.target, AgentTarget) and spec.target.model else []
    providers = [split_name(name)[0] for name in (*own, *(model.name for model in spec.models()))]
    return [*address_of(project, spec.target), *(project.settings.get(each.url_variable) for each in providers)]


def _variables(project: Project, spec: AnyTarget) -> dict[str, str]:
    variables = read_variables(spec.templates(), project.settings)
    add_target_secrets(project.redact, spec, variables)
    if isinstance(spec, HttpTarget):
        require_addresses(spec, variables)
    return variables


def make_target(project: Project, spec: AnyTarget, skill: Skill | None = None) -> Target:
    match spec:
        case HttpTarget():
            return HttpAgent(spec, project.http, _variables(project, spec))
        case WithheldTarget():
            return AbsentAgent()
        case PythonTarget():
            return PythonAgent(spec, project.python)
        case CommandTarget():
            from housecall.targets.command import CommandAgent

            _variables(project, spec)
            return CommandAgent(spec, suite_dir=project.suite_dir, env=project.env)
        case AgentTarget():
            return coding_agent(project, spec)
        case ModelTarget():
            from housecall.targets.model import ModelAgent

            return ModelAgent(spec, project.models, _variables(project, spec), skill=skill)
    raise UsageError(
        "This suite names no target that can be run. Add one, such as "
        '"target: http://127.0.0.1:8000/chat", or pass --target.'
    )
