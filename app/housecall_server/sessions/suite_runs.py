"""Start runs of a stored suite. They are foreign work: each device still decides what it executes."""

import asyncio
from typing import NamedTuple

from sqlalchemy import Connection, insert, select

from housecall.protocol.suite.spec import DEFAULT_RUN_NAME, RunSpec, Suite
from housecall.protocol.suite.targets import ModelTarget, NamedTarget
from housecall.protocol.wire.library import StoredSuite
from housecall.protocol.wire.sessions import MintedSession, RunSubmission
from housecall_server.core.errors import Invalid
from housecall_server.core.settings import Settings
from housecall_server.core.tables.library import suite_sessions
from housecall_server.identity.keys import Caller
from housecall_server.library.intake import Intake
from housecall_server.library.suites import resolve_suite, show_suite
from housecall_server.runs.comparisons.baselines import agree_terms
from housecall_server.runs.specs import Submitted
from housecall_server.runs.views import Audience
from housecall_server.services import Services
from housecall_server.sessions import claims
from housecall_server.sessions.queueing import Idempotency, Routing, queue_runs


class Ordered(NamedTuple):
    """The runs that a request asks of a version."""

    request: RunSubmission
    stored: StoredSuite
    specs: list[RunSpec]
    work: list[Submitted]
    needs_exec: str | None


async def order(services: Services, audience: Audience, request: RunSubmission) -> Ordered:
    suite_id = await services.db.read(resolve_suite, audience.team_id, request.stored_suite or "")
    stored = await services.db.read(show_suite, audience, suite_id)
    specs = aimed(stored.suite, request.target)
    intake = Intake(audience.team_id, services.blobs, services.settings, remote=True)
    work = await asyncio.to_thread(intake.accept, RunSubmission(runs=specs))
    return Ordered(request, stored, specs, work, intake.needs_exec)


def aimed(suite: Suite, target: str | None) -> list[RunSpec]:
    """With a name, one run against the device's target of that name, in place of the suite's own."""
    specs = suite.expand()
    if target is None:
        return specs
    run = target if target in (suite.targets or {}) else DEFAULT_RUN_NAME
    return [specs[0].model_copy(update={"run": run, "target": NamedTarget(name=target)})]


def mint(db: Connection, caller: Caller, ordered: Ordered, settings: Settings, server_url: str) -> MintedSession:
    minted = claims.mint(db, caller, ordered.work, settings, server_url, _agent_to_offer(ordered.specs))
    _note(db, minted.id, ordered)
    return minted


def queue(db: Connection, caller: Caller, ordered: Ordered, routing: Routing, once: Idempotency | None) -> str:
    session_id = queue_runs(db, caller, ordered.work, routing, once)
    _note(db, session_id, ordered)
    return session_id


def _agent_to_offer(specs: list[RunSpec]) -> str | None:
    """The `--target` of a token's command, which offers one agent, and searches for it unless it is told."""
    names = list(dict.fromkeys(spec.target.name for spec in specs if isinstance(spec.target, NamedTarget)))
    if len(names) > 1:
        listed = ", ".join(filter(None, names))
        raise Invalid(
            f"A token reaches one agent, and this suite has several: {listed}. "
            "Name one as the target, or queue the suite for a runner that offers them all."
        )
    if names:
        return names[0]
    return next((spec.target.describe() for spec in specs if isinstance(spec.target, ModelTarget)), None)


def _note(db: Connection, session_id: str, ordered: Ordered) -> None:
    """Once for a session: a repeated request changes nothing."""
    agree_terms(db, session_id, ordered.request)
    if not db.scalar(select(suite_sessions.c.session_id).where(suite_sessions.c.session_id == session_id)):
        db.execute(insert(suite_sessions).values(session_id=session_id, version_id=ordered.stored.id))
