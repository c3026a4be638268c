"""What executing a suite takes on this device, and the one place where a kind becomes running code."""

import asyncio
from collections.abc import AsyncIterator, Mapping
from contextlib import asynccontextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from housecall.checks.base import Evidence, Grade, Ungraded
from housecall.checks.graders import grader_of
from housecall.engine.environment import beneath, device_redactor, learn_target, read_dotenv, secrets_in_files
from housecall.engine.referenced_files import require_hidden
from housecall.errors import UsageError
from housecall.protocol.secrets import secrets_in_json
from housecall.protocol.suite.agent_target import AgentTarget
from housecall.protocol.suite.checks.kinds import AnyCheck, JudgeCheck, PythonCheck
from housecall.protocol.suite.checks.workspace import FileCheck, WorkspaceCheck
from housecall.protocol.suite.grading import no_folder
from housecall.protocol.suite.http_target import HttpTarget, origin_of
from housecall.protocol.suite.panels import Panel
from housecall.protocol.suite.spec import RunSpec, Skill
from housecall.protocol.suite.targets import AnyTarget, CommandTarget, ModelTarget, PythonTarget, WithheldTarget
from housecall.system.files import find_home
from housecall.system.net.client import Http
from housecall.system.processes.python.in_process import InProcessFunctions
from housecall.system.processes.python.pool import PythonPool
from housecall.system.processes.python.signatures import CHECK, TARGET
from housecall.system.processes.sandbox import UNCONFINED, Sandbox, find_sandbox
from housecall.system.providers.client import ModelClient
from housecall.system.providers.endpoints import split_name
from housecall.system.providers.prices import require_prices
from housecall.system.redaction import Redactor
from housecall.targets.base import Target
from housecall.targets.http.agent import HttpAgent
from housecall.targets.http.requests import require_addresses
from housecall.targets.python import PythonAgent
from housecall.targets.stored import AbsentAgent
from housecall.targets.templates import read_variables, require_case_values

if TYPE_CHECKING:
    from housecall.integrations.coding_agents.target import CodingAgent

_GET_A_SANDBOX = "Install the package bubblewrap on a Linux machine."
_NO_WORKSPACE = "This check needs the workspace, which is not kept after a run. Run the suite again to change it."


@dataclass(frozen=True)
class Site:
    """The project on this device, and what all of its runs share.

    `env` is the shell's, which children get. `settings` has the project's .env beneath it, for our own use.
    """

    project: Path
    env: Mapping[str, str]
    settings: Mapping[str, str]
    http: Http
    models: ModelClient
    redact: Redactor

    @property
    def home(self) -> Path:
        return find_home()


@dataclass(frozen=True)
class Rig:
    """A site, as one suite's folder sees it."""

    site: Site
    suite_dir: Path
    python: PythonPool

    async def prepare(self, spec: RunSpec) -> None:
        """Raise UsageError for whatever would stop this run, before anything is spent."""
        self.site.redact.add(*secrets_in_json(spec.config))
        await asyncio.to_thread(self.site.models.require, spec.models())  # it may have to import litellm
        if spec.max_cost is not None:
            await asyncio.to_thread(require_prices, spec.models())
        self.target(spec.target)
        for check in () if spec.target.has_folder else spec.written_checks():
            if isinstance(check, FileCheck):
                raise UsageError(f"In {spec.suite}, {no_folder(check, spec.target)}")
        if spec.world:
            from housecall.integrations.worlds.built_in import require_mcp

            require_mcp()
        if isinstance(spec.target, AgentTarget):
            self.coding_agent(spec.target).require()
            if spec.max_cost is not None:
                raise UsageError(
                    "A coding agent makes its own model calls, so max_cost could not hold them. Remove it."
                )
        if spec.sandbox == "required" or isinstance(spec.target, AgentTarget):
            await self.sandbox(spec)
        if spec.target.runs_in_workspace:
            await asyncio.to_thread(require_hidden, self, spec)
        require_case_values(spec.target.templates(), spec.inline_cases)
        if isinstance(spec.target, PythonTarget):
            await self.python.load(spec.target.function, TARGET)
        for function in dict.fromkeys(c.function for c in spec.written_checks() if isinstance(c, PythonCheck)):
            await self.python.load(function, CHECK)

    async def sandbox(self, spec: RunSpec) -> Sandbox:
        """Raises UsageError if there is none, and the run must not go on without."""
        if spec.sandbox == "off":
            return UNCONFINED
        required, needs = spec.sandbox == "required", 'The suite has "sandbox: required"'
        if required and not (spec.target.runs_in_workspace or isinstance(spec.target, WithheldTarget)):
            raise UsageError(f"{needs}, and only a cmd: or agent: target can be confined. Change one of the two.")
        sandbox = await find_sandbox(self.site.env, hidden=[self.site.home, self.site.project, self.suite_dir])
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

    def coding_agent(self, spec: AgentTarget) -> "CodingAgent":
        from housecall.integrations.coding_agents.target import CodingAgent

        site = self.site
        self._variables(spec)
        return CodingAgent(spec, http=site.http, settings=site.settings, env=site.env, suite_dir=self.suite_dir)

    @asynccontextmanager
    async def open_target(self, spec: AnyTarget, log: Path, skill: Skill | None = None) -> AsyncIterator[Target]:
        """Raises AgentUnreachable if the agent has to be started, and does not come up. `log` takes its output."""
        if isinstance(spec, HttpTarget) and spec.start:
            from housecall.targets.http.started_agent import StartedAgent

            site = self.site
            variables = self._variables(spec)
            # The agent has to know the token that it will be sent, also where that stands in .env.
            env = beneath(site.env, variables)
            async with StartedAgent(spec, site.http, variables, site.project, env, log) as agent:
                yield agent
        else:
            yield self.target(spec, skill)

    def address_of(self, spec: AnyTarget) -> list[str]:
        """What decides, outside the suite, which agent this is. Tokens are left out, since they rotate."""
        origin = origin_of(spec.url) if isinstance(spec, HttpTarget) else ""
        return list(read_variables(origin.rpartition("@")[2], self.site.settings).values())

    def surroundings_of(self, spec: RunSpec) -> list[str | None]:
        """What decides, outside the suite, who answers and who judges."""
        own = [spec.target.model] if isinstance(spec.target, AgentTarget) and spec.target.model else []
        providers = [split_name(name)[0] for name in (*own, *(model.name for model in spec.models()))]
        return [*self.address_of(spec.target), *(self.site.settings.get(each.url_variable) for each in providers)]

    def _variables(self, spec: AnyTarget) -> dict[str, str]:
        variables = read_variables(spec.templates(), self.site.settings)
        learn_target(self.site.redact, spec, variables)
        if isinstance(spec, HttpTarget):
            require_addresses(spec, variables)
        return variables

    def target(self, spec: AnyTarget, skill: Skill | None = None) -> Target:
        match spec:
            case HttpTarget():
                return HttpAgent(spec, self.site.http, self._variables(spec))
            case WithheldTarget():
                return AbsentAgent()
            case PythonTarget():
                return PythonAgent(spec, self.python)
            case CommandTarget():
                from housecall.targets.command import CommandAgent

                self._variables(spec)
                return CommandAgent(spec, suite_dir=self.suite_dir, env=self.site.env)
            case AgentTarget():
                return self.coding_agent(spec)
            case ModelTarget():
                from housecall.targets.model import ModelAgent

                return ModelAgent(spec, self.site.models, self._variables(spec), skill=skill)
        raise UsageError(
            "This suite names no target that can be run. Add one, such as "
            '"target: http://127.0.0.1:8000/chat", or pass --target.'
        )

    async def grade(self, run: RunSpec, check: AnyCheck, evidence: Evidence) -> Grade | Ungraded:
        extras: dict[str, Any] = {}
        if isinstance(check, WorkspaceCheck) and evidence.workspace is None:
            return Ungraded(_NO_WORKSPACE)
        if isinstance(check, JudgeCheck):
            evidence = replace(evidence, conceal=self.site.redact.for_a_model)
            extras = {"client": self.site.models, "judge": check.judge or run.judge}
            if isinstance(extras["judge"], Panel):
                from housecall.checks import panel

                return await panel.grade(grader_of(check.type), check, evidence, **extras)
        elif isinstance(check, PythonCheck):
            extras = {"pool": self.python, "timeout": run.timeout}
        return await grader_of(check.type)(check, evidence, **extras)


@asynccontextmanager
async def open_site(
    project: Path, env: Mapping[str, str], keys: Mapping[str, str] | None = None
) -> AsyncIterator[Site]:
    """`keys` come from the server, and count only where the device has none of its own."""
    env, written = dict(env), read_dotenv(project)  # a copy, since libraries write to the process's own
    settings = beneath(beneath(env, written), keys or {})
    redact = device_redactor(env, project)
    redact.add(*(keys or {}).values())
    async with Http(env) as http:
        yield Site(project, env, settings, http, ModelClient(http, settings), redact)


@asynccontextmanager
async def open_rig(site: Site, suite_dir: Path, own: InProcessFunctions | None = None) -> AsyncIterator[Rig]:
    site.redact.add(*secrets_in_files(suite_dir))
    async with PythonPool(site.project, suite_dir, site.env, own) as pool:
        yield Rig(site, suite_dir, pool)
