"""Start an HTTP target, or check that the agent behind its URL is there."""

import asyncio
from collections.abc import AsyncIterator, Mapping
from contextlib import AbstractAsyncContextManager, asynccontextmanager
from dataclasses import replace
from pathlib import Path

import aiohttp
from yarl import URL

from housecall.errors import UsageError
from housecall.protocol.suite.http_target import HttpTarget, origin_of
from housecall.protocol.suite.spec import RunSpec, Skill
from housecall.protocol.suite.templates import WORLD_NAMES, names_in
from housecall.system.net.client import explain, never_connected
from housecall.system.project import Project, with_fallback
from housecall.targets.base import Target
from housecall.targets.http.agent import HttpAgent
from housecall.targets.http.requests import require_addresses, to_url
from housecall.targets.http.started_agent import StartedAgent, accepts_connections
from housecall.targets.kinds import Diagnosis, Launcher
from housecall.targets.templates import TemplateValues

# For a request that gives the agent no work. Too low, and a busy agent looks down; too high, and the user waits.
_PROBE_SECONDS = 5


class HttpLauncher(Launcher[HttpTarget]):
    def create(self, skill: Skill | None = None) -> Target:
        variables = self.variables()
        require_addresses(self.spec, variables)
        return HttpAgent(self.spec, self.project.http, variables)

    def open(self, log: Path, skill: Skill | None = None) -> AbstractAsyncContextManager[Target]:
        if not self.spec.start:
            return super().open(log, skill)
        variables = self.variables()
        # The agent has to know the token that it will be sent, also if that is only in .env.
        env = with_fallback(self.project.env, variables)
        return StartedAgent(self.spec, self.project.http, variables, self.project.folder, env, log)

    @asynccontextmanager
    async def exporting_traces(self, variables: Mapping[str, str]) -> AsyncIterator[Project]:
        yield replace(self.project, env={**self.project.env, **variables})

    async def missing_access(self, run: RunSpec) -> str | None:
        if run.world and names_in(self.spec.templates()).isdisjoint(WORLD_NAMES):
            advice = "Put {{mcp_url}} or {{world_url}} into the target's body or headers."
            return f"The agent was not told where its world is. {advice}"
        return None

    async def require_reachable(self) -> None:
        """An agent that takes the connection but does not answer in time counts as busy, not as down."""
        if self.spec.start:
            return
        try:
            # The root and not the agent's own route, where even a GET may be a question.
            async with asyncio.timeout(_PROBE_SECONDS), self.project.http.request("GET", self._address().origin()):
                pass
        except (aiohttp.ClientError, TimeoutError) as error:
            if never_connected(error):
                advice = "Start it, or correct the target, and run this command again."
                raise UsageError(f"Cannot reach {self.spec.describe()}: {explain(error)}. {advice}") from None

    async def diagnose(self) -> Diagnosis:
        if not self.spec.start:
            return await self._check_address()
        if "port" in names_in(origin_of(self.spec.url)):
            return Diagnosis("ok", f"{self.spec.describe()} is started by each run, on a free port.")
        if not await accepts_connections(address := self._address()):
            return Diagnosis("ok", f"{self.spec.describe()} is started by each run, and its port is free.")
        advice = 'Stop that program, remove "start" to test it, or write {{port}} in "url" and "start" for a free one.'
        return Diagnosis("problem", f"Port {address.port} is in use, so the agent cannot be started. {advice}")

    def _address(self) -> URL:
        return to_url(TemplateValues({}, self.variables()).fill_url(origin_of(self.spec.url)))

    async def _check_address(self) -> Diagnosis:
        target, label, values = self.spec, self.spec.describe(), TemplateValues({}, self.variables())
        # A GET of the URL itself would be a question to an agent that is called by GET.
        whole = target.method != "GET" and not names_in(target.url)
        url = to_url(values.fill_url(target.url if whole else origin_of(target.url)))
        headers = values.fill_headers({name: value for name, value in target.headers.items() if not names_in(value)})
        try:
            async with (
                asyncio.timeout(_PROBE_SECONDS),
                self.project.http.request("GET", url, headers=headers) as response,
            ):
                status = response.status
        except (aiohttp.ClientError, TimeoutError) as error:
            return Diagnosis("problem", f"Cannot reach {label}: {explain(error)}. Start it, or correct the URL.")
        said = f"{label} answers a GET with HTTP {status}."
        if status == 407:
            return Diagnosis("problem", "The proxy wants a login. Put user:password@ in HTTP_PROXY.")
        if status in (502, 503, 504):
            return Diagnosis("problem", f"{said} Check that the agent behind that address is up.")
        if whole and status in (401, 403):
            # A gateway also answers 403 for a method that it has no route for.
            certain = status == 401 and len(headers) == len(target.headers)
            return Diagnosis("problem" if certain else "warning", f'{said} Check the target\'s "headers".')
        if whole and (status == 404 or 300 <= status < 400):
            return Diagnosis("warning", f"{said} Some servers do so on a route that takes POST. Check the path.")
        return Diagnosis("ok", f"{label} is reachable.")
