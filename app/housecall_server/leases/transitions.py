"""Every change of a run's status. Each takes the run's row as read under its lock, in the same transaction."""

import logging
import threading
import time
from collections import Counter
from typing import Any, Literal

from sqlalchemy import Connection, bindparam, insert, update

from housecall.protocol.results.runs import Status, StatusEvent
from housecall.protocol.wire.devices import OfferedTarget
from housecall_server.core import tokens
from housecall_server.core.db.database import Record, after_commit, announce
from housecall_server.core.settings import Settings
from housecall_server.core.signals import DISPATCH, queue_grew, runner_changed, status_changed
from housecall_server.core.tables.runs import attempts, runs
from housecall_server.runs.comparisons.verdicts import final_columns
from housecall_server.runs.engines import engines
from housecall_server.runs.events import append_event
from housecall_server.runs.results.storing import settle_answers
from housecall_server.runs.results.summaries import settle_trials

log = logging.getLogger(__name__)

_endings = Counter[str]()
_counting = threading.Lock()


def _log_status(run_id: str, status: str, attempt: int) -> None:
    log.info("Run %s is %s.", run_id, status, extra={"fields": {"run_id": run_id, "attempt": attempt}})


def _log_lease_end(run_id: str, attempt: int, runner_id: str, ending: str) -> None:
    """Log and count the end of a lease. The reason is not logged, because it may quote an agent."""
    with _counting:
        _endings[ending] += 1
    fields = {"run_id": run_id, "attempt": attempt, "runner_id": runner_id, "ending": ending}
    log.info("The lease on run %s has ended: %s.", run_id, ending, extra={"fields": fields})


def leases_ended(ending: str) -> int:
    return _endings[ending]


Terminal = Literal["completed", "failed", "cancelled"]
Ending = Literal[Terminal, "expired", "released"]

_BEGIN_ATTEMPT = insert(attempts)
_END_ATTEMPT = update(attempts).where(attempts.c.run_pk == bindparam("run"), attempts.c.attempt == bindparam("number"))
_MOVE_IF_UNCHANGED = update(runs).where(
    runs.c.pk == bindparam("run_pk"),
    runs.c.status == bindparam("status_seen"),
    runs.c.attempt == bindparam("attempt_seen"),
    runs.c.ended_at.is_(None),
)


def grant(db: Connection, run: Record, runner_id: str, target: OfferedTarget | None, offer_seconds: float) -> str:
    """queued -> running. Returns the new lease's token."""
    token, now, attempt = tokens.new_token(tokens.LEASE), time.time(), run.attempt + 1
    db.execute(_BEGIN_ATTEMPT, {"run_pk": run.pk, "attempt": attempt, "runner_id": runner_id, "started_at": now})
    _move(
        db,
        run,
        StatusEvent(status="running", attempt=attempt),
        runner_id=runner_id,
        holder_id=runner_id,
        lease_hash=tokens.digest(token),
        last_lease_hash=tokens.digest(token),
        leased_at=now,
        lease_expires_at=now + offer_seconds,
        queue_expires_at=None,
        leased_target=target,
        target=target.name if target else run.target,
        started_at=run.started_at or now,
    )
    return token


def release(db: Connection, run: Record, reason: str, settings: Settings, *, tell_runner: bool = False) -> None:
    """running -> queued. The attempt does not count as failed."""
    _requeue(db, run, reason, settings, _end_attempt(db, run, "released", reason, tell_runner))


def lose_lease(db: Connection, run: Record, reason: str, settings: Settings, ending: Ending = "expired") -> None:
    """running -> queued, or failed after too many attempts. The runner went silent or gave up, maybe due to the run."""
    fruitless = 0 if run.attempt_results else run.fruitless_attempts + 1
    changes = _end_attempt(db, run, ending, reason, tell_runner=ending == "expired") | {"fruitless_attempts": fruitless}
    if fruitless < settings.max_fruitless_attempts:
        _requeue(db, run, reason, settings, changes)
    else:
        error = (
            f"Gave up after {fruitless} attempts in a row without a new result. {reason} "
            "Look at the runner's own output for why it stops."
        )
        _end_run(db, run, "failed", error, changes)


def finish(db: Connection, run: Record, status: Terminal, error: str | None, *, completion: str | None = None) -> None:
    """queued or running -> a terminal status. `completion` is the hash of the runner's `complete` call, if any."""
    changes = _end_attempt(db, run, status, error, tell_runner=completion is None) if run.status == "running" else {}
    _end_run(db, run, status, error, changes | {"completion_hash": completion})


def _end_attempt(db: Connection, run: Record, ending: Ending, reason: str | None, tell_runner: bool) -> dict[str, Any]:
    """Close the attempt's row, and return the column changes that remove the lease from the run."""
    now = time.time()
    ended = {"ended_at": now, "ending": ending, "reason": reason, "results": run.attempt_results}
    db.execute(_END_ATTEMPT, {"run": run.pk, "number": run.attempt, "cancel_owed": tell_runner, **ended})
    after_commit(db, _log_lease_end, run.id, run.attempt, run.holder_id, ending)
    held_for = max(0, min(now, run.lease_expires_at or now) - (run.leased_at or now))
    return {
        **dict.fromkeys(["holder_id", "lease_hash", "leased_at", "lease_expires_at", "progress"]),
        "acknowledged": False,
        "attempt_results": 0,
        "earlier_leased_seconds": run.earlier_leased_seconds + held_for,
    }


def _requeue(db: Connection, run: Record, reason: str, settings: Settings, changes: dict[str, Any]) -> None:
    expires_at = None if run.claimed else time.time() + settings.queue_seconds
    event = StatusEvent(status="queued", attempt=run.attempt, reason=reason)
    _move(db, run, event, queue_expires_at=expires_at, **changes)


def _end_run(db: Connection, run: Record, status: Status, error: str | None, changes: dict[str, Any]) -> None:
    run = engines()[run.engine].keep_results(db, settle_answers(db, run))
    settle_trials(db, run)
    _move(
        db,
        run,
        StatusEvent(status=status, attempt=run.attempt, reason=error),
        error=error,
        **final_columns(db, run, status)._asdict(),
        tally=None,
        queue_expires_at=None,
        ended_at=time.time(),
        **changes,
    )


def _move(db: Connection, run: Record, event: StatusEvent, **changes: Any) -> None:
    seen = {"run_pk": run.pk, "status_seen": run.status, "attempt_seen": run.attempt}
    changes |= {"status": event.status, "attempt": event.attempt, "last_event": append_event(db, run, "status", event)}
    if db.execute(_MOVE_IF_UNCHANGED, seen | changes).rowcount != 1:
        raise RuntimeError(f"run {run.id} has ended, or changed without its lock")
    announce(db, DISPATCH, status_changed(run.pk))
    if event.status != "running" and run.runner_id:
        announce(db, runner_changed(run.runner_id))
    if event.status == "queued" and not run.claimed:
        announce(db, queue_grew(run.team_id))
    after_commit(db, _log_status, run.id, event.status, event.attempt)
