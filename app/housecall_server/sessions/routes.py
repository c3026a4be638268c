"""Starting runs: through an eval session that a device claims, or straight into the team's queue."""

import asyncio
import json
from collections.abc import Callable
from datetime import datetime
from typing import Annotated, Any

from fastapi import APIRouter, Header, Request, Response
from sqlalchemy import Connection

from housecall.protocol.base import WireModel
from housecall.protocol.limits import MIB
from housecall.protocol.results.comparison import ComparisonOptions
from housecall.protocol.results.runs import Run
from housecall.protocol.wire.devices import Device
from housecall.protocol.wire.sessions import (
    Claim,
    ClaimProblem,
    ClaimRequest,
    MintedSession,
    MintRequest,
    Queued,
    QueueRequest,
)
from housecall_server.auth import tokens
from housecall_server.auth.callers import Reader, Writer
from housecall_server.comparisons.baselines import agree_terms
from housecall_server.runs.notes import add_notes_by_suite
from housecall_server.runs.views import session_runs
from housecall_server.services import services_of
from housecall_server.sessions import claims
from housecall_server.sessions.behavior_runs import mint_behaviors, queue_behaviors
from housecall_server.sessions.intake import Intake
from housecall_server.sessions.queueing import Idempotency, queue_runs, team_routing
from housecall_server.web.audience import Audience, audience_of
from housecall_server.web.bodies import Limit, read_json
from housecall_server.web.openapi import shapes
from housecall_server.web.replies import reply

router = APIRouter(tags=["sessions"])

# A claim's credential is inside its body, so this is all that a stranger can make the server read.
_CLAIM_LIMIT = Limit(MIB, "a claim", "Send fewer discovery probes.")


class EvalSession(WireModel):
    """`runs` is empty until a minted session is claimed. Runs that were queued directly have no `expires_at`."""

    id: str
    claimed: bool
    expires_at: datetime | None
    runs: list[Run]
    problems: list[ClaimProblem] = []


@router.post("/eval-sessions", openapi_extra=shapes(takes=MintRequest, gives=MintedSession))
async def mint_session(request: Request, caller: Writer) -> Response:
    """Store work, and get the token with which one device can claim it."""
    services = services_of(request)
    body = await read_json(request, MintRequest)
    audience = audience_of(request, caller.team_id)
    server_url = audience.server_url
    if body.behavior_ids:
        return reply(
            await services.db.write(_on_terms, body, mint_behaviors, caller, body, services.settings, server_url)
        )
    if body.stored_suite:
        from housecall_server.suites import starting

        ordered = await starting.order(services, audience, body)
        return reply(await services.db.write(starting.mint, caller, ordered, services.settings, server_url))
    work = await asyncio.to_thread(Intake(caller.team_id, services.blobs, services.settings, remote=False).accept, body)
    return reply(await services.db.write(_on_terms, body, claims.mint, caller, work, services.settings, server_url))


@router.post("/eval-sessions/claim", openapi_extra=shapes(takes=ClaimRequest, gives=Claim))
async def claim_session(request: Request) -> Response:
    """Redeem a session's token, once: its runs are queued for a new runner on this device."""
    services = services_of(request)
    body = await read_json(request, ClaimRequest, _CLAIM_LIMIT)
    return reply(await services.db.write(claims.claim, body, services.settings))


@router.post("/eval-sessions/{session_id}/resume", openapi_extra=shapes(takes=Device, gives=Claim))
async def resume_session(request: Request, caller: Writer, session_id: str) -> Response:
    """Take over the session's unfinished runs at once, on the device that claimed it."""
    services = services_of(request)
    device = await read_json(request, Device)
    return reply(await services.db.write(claims.resume, caller, session_id, device, services.settings))


@router.get("/eval-sessions/{session_id}", openapi_extra=shapes(gives=EvalSession))
async def get_session(request: Request, caller: Reader, session_id: str) -> Response:
    """The session and its runs."""
    audience = audience_of(request, caller.team_id)
    return reply(await services_of(request).db.read(show_session, audience, session_id))


def show_session(db: Connection, audience: Audience, session_id: str) -> EvalSession:
    session = claims.find_session(db, audience.team_id, session_id)
    return EvalSession(
        id=session.id,
        claimed=session.claimed_at is not None,
        expires_at=session.expires_at,
        runs=session_runs(db, audience, session.id),
        problems=session.problems or [],
    )


@router.post("/eval-runs", openapi_extra=shapes(takes=QueueRequest, gives=Queued))
async def queue(
    request: Request, caller: Writer, idempotency_key: Annotated[str | None, Header(max_length=255)] = None
) -> Response:
    """Queue runs for the team's runners. The same `Idempotency-Key` and body give the same runs."""
    services = services_of(request)
    body = await read_json(request, QueueRequest)
    once = await asyncio.to_thread(_idempotency, idempotency_key, body) if idempotency_key else None
    audience = audience_of(request, caller.team_id)
    if body.behavior_ids:
        session_id = await services.db.write(_on_terms, body, queue_behaviors, caller, body, services.settings, once)
    elif body.stored_suite:
        from housecall_server.suites import starting

        ordered = await starting.order(services, audience, body)
        routing = team_routing(body, services.settings)
        session_id = await services.db.write(starting.queue, caller, ordered, routing, once)
    else:
        intake = Intake(caller.team_id, services.blobs, services.settings, remote=True)
        work = await asyncio.to_thread(intake.accept, body)
        session_id = await services.db.write(
            _on_terms, body, queue_runs, caller, work, team_routing(body, services.settings), once
        )
    session = await services.db.read(show_session, audience, session_id)
    return reply(Queued(session_id=session_id, runs=session.runs, problems=session.problems))


def _on_terms(db: Connection, terms: ComparisonOptions, start: Callable[..., MintedSession | str], *args: Any) -> Any:
    """Start a session, and in the same transaction give it its baseline and its Git state."""
    started = start(db, *args)
    agree_terms(db, session_id := started if isinstance(started, str) else started.id, terms)
    if isinstance(terms, QueueRequest) and terms.notes:
        add_notes_by_suite(db, session_id, terms.notes)
    return started


def _idempotency(key: str, body: QueueRequest) -> Idempotency:
    """Two bodies are the same whatever their spacing and the order of their keys."""
    canonical = json.dumps(body.model_dump(mode="json", exclude_unset=True), sort_keys=True)
    return Idempotency(tokens.digest(key), tokens.digest(canonical))
