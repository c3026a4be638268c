"""Start behavior runs: by a token that a device claims, or straight into the team's queue."""

from sqlalchemy import Connection, select

from housecall.protocol.wire.sessions import ClaimProblem, MintedSession, MintRequest, QueueRequest
from housecall_server.auth.keys import Caller
from housecall_server.behaviors.orders import place_order, render_order
from housecall_server.db.tables import runners
from housecall_server.errors import Invalid
from housecall_server.sessions import claims
from housecall_server.sessions.queueing import Idempotency, earlier_session, queue_runs, team_routing
from housecall_server.settings import Settings


def mint_behaviors(
    db: Connection, caller: Caller, request: MintRequest, settings: Settings, server_url: str
) -> MintedSession:
    order = place_order(db, caller, request, settings).model_copy(update={"providers": request.providers})
    return claims.mint(db, caller, order, settings, server_url, request.target)


def queue_behaviors(
    db: Connection, caller: Caller, request: QueueRequest, settings: Settings, once: Idempotency | None = None
) -> str:
    """Give the new session's id. Raises Invalid if not one behavior can be run."""
    if once and (earlier := earlier_session(db, caller.team_id, once)):
        return earlier
    order = place_order(db, caller, request, settings)
    capabilities = _capabilities(db, caller.team_id, request.device_id) if request.device_id else None
    work, problems = render_order(db, caller.team_id, order, capabilities, request.target)
    if not work:
        raise Invalid(_nothing_queued(problems))
    return queue_runs(db, caller, work, team_routing(request, settings), once, problems=problems)


def _capabilities(db: Connection, team_id: str, device_id: str) -> list[str] | None:
    """Those of the device's newest daemon, if it has had one."""
    daemons = select(runners.c.capabilities).where(
        runners.c.team_id == team_id, runners.c.device_id == device_id, runners.c.session_id.is_(None)
    )
    capabilities: list[str] | None = db.scalar(daemons.order_by(runners.c.created_at.desc()).limit(1))
    return capabilities


def _nothing_queued(problems: list[ClaimProblem]) -> str:
    return " ".join(["No behavior could be queued.", *dict.fromkeys(problem.error for problem in problems)])
