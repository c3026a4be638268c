"""What executing a suite takes on this device, and the one place where a kind becomes running code."""

import asyncio
from collections.abc import AsyncIterator, Awaitable, Callable, Mapping
from contextlib import asynccontextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from housecall.checks import (
    behavior,
    contains,
    correct,
    criteria,
    equals,
    grounded,
    json_schema,
    max_seconds,
    number,
    panel,
    python,
    regex,
    rubric,
    tool_called,
)
from housecall.checks.base import Evidence, Grade, Ungraded
from housecall.engine.dotenv import beneath, read_dotenv
from housecall.errors import UsageError
from housecall.net.client import Http
from housecall.processes.python_pool import PythonPool
from housecall.processes.signatures import CHECK, TARGET
from housecall.protocol.checks import AnyCheck, JudgeCheck, PythonCheck
from housecall.protocol.http_target import HttpTarget, origin_of
from housecall.protocol.panels import Panel
from housecall.protocol.suite import RunSpec
from housecall.protocol.targets import AnyTarget, CommandTarget, ModelTarget, PythonTarget, WithheldTarget
from housecall.providers.client import ModelClient
from housecall.providers.prices import require_prices
from housecall.redaction import Redactor, secrets_in
from housecall.targets.absent import AbsentAgent
from housecall.targets.base import Target
from housecall.targets.command import CommandAgent
from housecall.targets.filling import read_variables, require_case_values
from housecall.targets.http.agent import HttpAgent
from housecall.targets.http.launch import StartedAgent
from housecall.targets.http.requests import require_addresses, written_credentials
from housecall.targets.model import ModelAgent
from housecall.targets.python import PythonAgent

_GRADERS: dict[str, Callable[..., Awaitable[Grade | Ungraded]]] = {
    "equals": equals.grade,
    "contains": contains.grade,
    "regex": regex.grade,
    "number": number.grade,
    "json_schema": json_schema.grade,
    "tool_called": tool_called.grade,
    "max_seconds": max_seconds.grade,
    "python": python.grade,
    "criteria": criteria.grade,
    "correct": correct.grade,
    "grounded": grounded.grade,
    "rubric": rubric.grade,
    "behavior": behavior.grade,
}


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


@dataclass(frozen=True)
class Rig:
    """A site, as one suite's folder sees it."""

    site: Site
    suite_dir: Path
    python: PythonPool

    async def prepare(self, spec: RunSpec) -> None:
        """Raise UsageError for whatever would stop this run, before anything is spent."""
        await asyncio.to_thread(self.site.models.require, spec.models())  # it may have to import litellm
        if spec.max_cost is not None:
            await asyncio.to_thread(require_prices, spec.models())
        self._target(spec.target)
        require_case_values(spec.target.templates(), spec.inline_cases)
        if isinstance(spec.target, PythonTarget):
            await self.python.load(spec.target.function, TARGET)
        for function in dict.fromkeys(c.function for c in spec.written_checks() if isinstance(c, PythonCheck)):
            await self.python.load(function, CHECK)

    @asynccontextmanager
    async def open_target(self, spec: AnyTarget, log: Path) -> AsyncIterator[Target]:
        """Raises AgentUnreachable if the agent has to be started, and does not come up. `log` takes its output."""
        if isinstance(spec, HttpTarget) and spec.start:
            site = self.site
            variables = self._variables(spec)
            # The agent has to know the token that it will be sent, also where that stands in .env.
            env = beneath(site.env, variables)
            async with StartedAgent(spec, site.http, variables, site.project, env, log) as agent:
                yield agent
        else:
            yield self._target(spec)

    def address_of(self, spec: AnyTarget) -> list[str]:
        """What decides, outside the suite, which agent this is. Tokens are left out, since they rotate."""
        origin = origin_of(spec.url) if isinstance(spec, HttpTarget) else ""
        return list(read_variables(origin.rpartition("@")[2], self.site.settings).values())

    def _variables(self, spec: AnyTarget) -> dict[str, str]:
        variables = read_variables(spec.templates(), self.site.settings)
        self.site.redact.add(*variables.values())
        if isinstance(spec, HttpTarget):
            self.site.redact.add(*written_credentials(spec))
            require_addresses(spec, variables)
        return variables

    def _target(self, spec: AnyTarget) -> Target:
        match spec:
            case HttpTarget():
                return HttpAgent(spec, self.site.http, self._variables(spec))
            case WithheldTarget():
                return AbsentAgent()
            case PythonTarget():
                return PythonAgent(spec, self.python)
            case CommandTarget():
                return CommandAgent(spec, suite_dir=self.suite_dir, env=self.site.env)
            case ModelTarget():
                return ModelAgent(spec, self.site.models, self._variables(spec))
        raise UsageError(
            "This suite names no target that can be run. Add one, such as "
            '"target: http://127.0.0.1:8000/chat", or pass --target.'
        )

    async def grade(self, run: RunSpec, check: AnyCheck, evidence: Evidence) -> Grade | Ungraded:
        extras: dict[str, Any] = {}
        if isinstance(check, JudgeCheck):
            extras = {"client": self.site.models, "judge": check.judge or run.judge}
            if isinstance(extras["judge"], Panel):
                return await panel.grade(_GRADERS[check.type], check, evidence, **extras)
        elif isinstance(check, PythonCheck):
            extras = {"pool": self.python, "timeout": run.timeout}
        return await _GRADERS[check.type](check, evidence, **extras)


@asynccontextmanager
async def open_site(
    project: Path, env: Mapping[str, str], keys: Mapping[str, str] | None = None
) -> AsyncIterator[Site]:
    """`keys` come from the server, and count only where the device has none of its own."""
    env, written = dict(env), read_dotenv(project)  # a copy, since libraries write to the process's own
    settings = beneath(beneath(env, written), keys or {})
    redact = Redactor([*secrets_in(env), *secrets_in(written), *(keys or {}).values()])
    async with Http(env) as http:
        yield Site(project, env, settings, http, ModelClient(http, settings), redact)


@asynccontextmanager
async def open_rig(site: Site, suite_dir: Path) -> AsyncIterator[Rig]:
    async with PythonPool(site.project, suite_dir, site.env) as pool:
        yield Rig(site, suite_dir, pool)
