"""An HTTP agent that the run starts itself, and always stops."""

import asyncio
import os
import socket
import sys
from collections.abc import AsyncIterator, Mapping
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from pathlib import Path

import aiohttp
from yarl import URL

from housecall.errors import UsageError
from housecall.protocol.suite.http_target import HttpTarget, origin_of
from housecall.protocol.suite.templates import PORT
from housecall.protocol.text import map_text
from housecall.system.net.client import Http, explain, is_certificate_error
from housecall.system.processes.child import Child, describe_exit, start_child
from housecall.system.processes.python.interpreter import find_interpreter
from housecall.targets.base import AgentUnreachable, ConnectionLost, Conversation, NotTheAgentsFault, TrialContext
from housecall.targets.http.agent import HttpAgent
from housecall.targets.http.requests import to_url
from housecall.targets.templates import TemplateValues

# Lower hammers an agent that is loading; higher adds itself to every run.
_ASK_EVERY_SECONDS = 0.1
_PROBE_SECONDS = 5


class StartedAgent:
    """A crash costs the trials in flight only: the agent is started again for the next one."""

    def __init__(
        self,
        spec: HttpTarget,
        http: Http,
        variables: Mapping[str, str],
        project: Path,
        env: Mapping[str, str],
        log: Path,
    ) -> None:
        self._spec = _with_a_free_port(spec)
        self._http = http
        self._agent = HttpAgent(self._spec, http, variables)
        self._values = TemplateValues({}, variables)
        self._address = to_url(self._values.fill_url(origin_of(self._spec.url)))
        self._project = project
        self._env = env
        self._log = log
        self._running = AsyncExitStack()
        self._starting = asyncio.Lock()
        self._child: Child | None = None
        self._gave_up: str | None = None

    async def __aenter__(self) -> "StartedAgent":
        """Raises AgentUnreachable."""
        try:
            await self._start()
        except BaseException:
            await self._running.aclose()
            raise
        return self

    async def __aexit__(self, *exception: object) -> None:
        await self._running.aclose()

    @asynccontextmanager
    async def converse(self, trial: TrialContext) -> AsyncIterator[Conversation]:
        await self._revive()
        try:
            async with self._agent.converse(trial) as conversation:
                yield conversation
        except AgentUnreachable as failure:
            raise AgentUnreachable(f"{failure}{self._last_words()}") from None
        except ConnectionLost as failure:
            if await self._dies():
                failure.args = (f"{failure} The agent has crashed.{self._last_words()}",)
            raise

    async def _dies(self) -> bool:
        """Whether the agent has crashed. Its connections close a moment before its exit can be seen."""
        assert self._child
        with suppress(TimeoutError):
            async with asyncio.timeout(0.5):
                await self._child.wait()
        return not await accepts_connections(self._address)

    async def _revive(self) -> None:
        async with self._starting:
            assert self._child
            if (
                not self._gave_up
                and self._child.returncode is not None
                and not await accepts_connections(self._address)
            ):
                try:
                    await self._running.aclose()
                    await self._start()
                except AgentUnreachable as failure:
                    self._gave_up = f"The agent crashed, and could not be started again. {failure}"
        if self._gave_up:
            raise NotTheAgentsFault(self._gave_up, fatal=True)

    async def _start(self) -> None:
        if await accepts_connections(self._address):
            raise AgentUnreachable(
                f"Port {self._address.port} is in use, so the run would test whatever is there. "
                'Stop that program, remove "start" to test it, or write {{port}} in "url" and "start" for a free one.'
            )
        try:
            env = _activated(self._project, self._env)
            self._child = await self._running.enter_async_context(
                start_child(self._spec.start or "", cwd=self._project, env=env, log=self._log)
            )
        except UsageError as error:
            raise AgentUnreachable(str(error)) from None
        await self._until_ready(self._child)

    async def _until_ready(self, child: Child) -> None:
        why: str | None = "it did not answer"
        with suppress(TimeoutError):
            async with asyncio.timeout(self._spec.ready_timeout):
                while why := await self._not_ready():
                    # Exit 0 may be a command that left the agent running in the background.
                    if child.returncode:
                        ended = describe_exit(child.returncode)
                        raise AgentUnreachable(
                            f'The agent {ended} before it was ready. Mend it, or the target\'s "start".'
                            + self._last_words()
                        )
                    await asyncio.sleep(_ASK_EVERY_SECONDS)
                return
        raise AgentUnreachable(
            f"The agent was not ready within {self._spec.ready_timeout:g} s: {why}. "
            f'Check the target\'s port and "ready_url", or raise "ready_timeout".{self._last_words()}'
        )

    async def _not_ready(self) -> str | None:
        if not self._spec.ready_url:
            return None if await accepts_connections(self._address) else f"nothing listens on port {self._address.port}"
        url = to_url(self._values.fill_url(self._spec.ready_url))
        try:
            async with asyncio.timeout(_PROBE_SECONDS), self._http.request("GET", url) as response:
                # One that wants a login is up, and the first trial will say whether ours is right.
                ready = response.status < 400 or response.status in (401, 403)
                return None if ready else f"ready_url answers HTTP {response.status}"
        except (aiohttp.ClientError, TimeoutError) as error:
            if is_certificate_error(error):
                raise AgentUnreachable(f"Cannot ask ready_url: {explain(error)}.{self._last_words()}") from None
            return f"at ready_url {explain(error)}"

    def _last_words(self) -> str:
        assert self._child
        lines = [text for output in (self._child.stdout, self._child.stderr) if (text := output.last_lines(10, 1200))]
        return "\nThe agent's last log lines:\n" + "\n".join(lines) if lines else ""


def _with_a_free_port(spec: HttpTarget) -> HttpTarget:
    if not PORT.search(spec.start or ""):
        return spec
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port = str(probe.getsockname()[1])
    return HttpTarget.model_validate(map_text(spec.as_written(), lambda text: PORT.sub(port, text)))


def _activated(project: Path, env: Mapping[str, str]) -> dict[str, str]:
    """As if the project's environment were activated, so that `uvicorn` and `python` are its own."""
    python, path = find_interpreter(project, env).path, env.get("PATH", os.defpath)
    folders = [path, str(python.parent)] if python == Path(sys.executable) else [str(python.parent), path]
    return {"PYTHONUNBUFFERED": "1", "PYTHONDONTWRITEBYTECODE": "1", **env, "PATH": os.pathsep.join(folders)}


async def accepts_connections(address: URL) -> bool:
    try:
        async with asyncio.timeout(_PROBE_SECONDS):
            _, writer = await asyncio.open_connection(address.host, address.port)
    except (OSError, TimeoutError):
        return False
    writer.close()
    return True
