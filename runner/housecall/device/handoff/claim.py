"""The token hand-off: claim a session for the agent in this project, or take one up again."""

import re
from collections.abc import AsyncIterator, Iterator, Mapping
from contextlib import asynccontextmanager, contextmanager
from dataclasses import dataclass, field
from datetime import UTC, datetime
from pathlib import Path

from housecall.client import local_server
from housecall.client.identity import describe_device
from housecall.client.runs import run_path
from housecall.client.server import Refused, Server
from housecall.device.handoff.agent import Agent, find_again
from housecall.device.handoff.session import HandoffSession, take_over
from housecall.device.local.records import Handoff, SessionRecord, SessionRecords
from housecall.errors import UsageError
from housecall.protocol.results.runs import RetryRequest, Run
from housecall.protocol.wire.devices import Device
from housecall.protocol.wire.frames import AGENT_EVAL_V1, ENGINE, EXEC_V1
from housecall.protocol.wire.sessions import UNKNOWN_SESSION_TOKEN, Claim
from housecall.system.net.client import Http
from housecall.system.project import open_project


@dataclass(frozen=True)
class SessionClaimer:
    """Claims a session for one agent on this device. `url` is the server's, or None for the local server."""

    home: Path
    project: Path
    env: Mapping[str, str]
    url: str | None
    agent: Agent
    allow_exec: bool = False
    # Further capabilities, for the engines that are installed here.
    engines: Mapping[str, bool] = field(default_factory=dict)

    async def claim(self, server: Server, token: str) -> Claim:
        request = {"token": token, **self.device().model_dump(mode="json")}
        try:
            return await server.using(None).post("/eval-sessions/claim", request, Claim, repeatable=False)
        except Refused as refusal:
            if refusal.code == UNKNOWN_SESSION_TOKEN and self.url is None:
                raise UsageError(f"{refusal} If another server made it, add that one's address with --url.") from None
            raise

    def device(self) -> Device:
        device = describe_device(self.home, self.project)
        device.discovery = self.agent.discovery
        device.capabilities |= {**self.engines, **({EXEC_V1: True} if self.allow_exec else {})}
        return device

    @contextmanager
    def holding(self, server: Server, claim: Claim) -> Iterator[HandoffSession]:
        """Record the claim so that it can be resumed, and lock it for this process."""
        agent = self.agent
        handoff = Handoff(
            runner_token=claim.runner_token, runs=claim.runs, problems=claim.problems, allow_exec=self.allow_exec
        )
        record = SessionRecord(
            id=claim.session_id,
            server=self.url,
            project=self.project,
            suites=[],
            overrides={"target": agent.given, "sandbox": agent.sandbox},
            fingerprint=agent.fingerprint,
            runs={run.id: index for index, run in enumerate(claim.runs)},
            started_at=datetime.now(UTC),
            found_target=agent.target.as_written() if agent.searched else None,
            discovery=agent.discovery,
            handoff=handoff,
        )
        with SessionRecords(self.home).hold(record):
            own = server.using(claim.runner_token)
            yield HandoffSession(own, record, handoff, agent, self.home, self.env, record.run_ids)


def read_token(text: str) -> str:
    token = text.strip()
    if token.startswith("hc_live_"):
        raise UsageError("--token takes a session's token (hcev_…), and this is an API key. Set HOUSECALL_API_KEY.")
    if not re.fullmatch(r"hcev_[\w-]+", token, re.ASCII):
        raise UsageError("--token takes one word that starts with hcev_. Copy the whole command again.")
    return token


def remote_url(url: str | None, home: Path) -> str | None:
    """The address, or None if it is the local server's, which may come back on another port."""
    access = local_server.advertised(home)
    return None if access and access.url == url else url


@asynccontextmanager
async def connect_anonymously(url: str | None, home: Path, env: Mapping[str, str]) -> AsyncIterator[Server]:
    """A client without credentials for the server at this address, or else for the local server."""
    async with Http(env) as http:
        if url:
            yield Server(http, url, None)
        elif advertised := local_server.advertised(home):
            yield Server(http, advertised.url, None)
        else:
            async with local_server.embedded(home) as access:
                yield Server(http, access.url, None, embedded=True)


@asynccontextmanager
async def resume(
    record: SessionRecord, handoff: Handoff, home: Path, env: Mapping[str, str]
) -> AsyncIterator[HandoffSession]:
    with SessionRecords(home).hold(record):
        agent = await _same_agent(record, env)
        async with connect_anonymously(record.server, home, env) as server:
            own = server.using(handoff.runner_token)
            yield HandoffSession(own, record, handoff, agent, home, env, await take_over(own))


@asynccontextmanager
async def retry(
    server: Server, run: Run, request: RetryRequest | None, ended: SessionRecord, home: Path, env: Mapping[str, str]
) -> AsyncIterator[HandoffSession]:
    """Retry an ended run of a hand-off; or, without a request, execute a retry that somebody else has queued."""
    allow_exec = bool(ended.handoff and ended.handoff.allow_exec)
    # Whether it is still installed is checked when the lease comes.
    engines = {} if run.engine == ENGINE else {AGENT_EVAL_V1: True}
    claimant = SessionClaimer(
        home, ended.project, env, ended.server, await _same_agent(ended, env), allow_exec, engines
    )
    if request:
        run = await server.post(run_path(run.id, "/retry"), request, Run, repeatable=False)
    claim = await server.post(f"/eval-sessions/{run.session_id}/resume", claimant.device(), Claim)
    with claimant.holding(server, claim) as session:
        yield session


async def _same_agent(record: SessionRecord, env: Mapping[str, str]) -> Agent:
    async with open_project(record.project, env) as project:
        return await find_again(project, record)
