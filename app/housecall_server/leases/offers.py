"""The dispatcher's transactions: see what connected runners need, and lease them runs."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from sqlalchemy import Connection, exists, select, update

from housecall.protocol.assert_ai import ASSERT_AI
from housecall.protocol.frames import Cancel, EvalJob
from housecall.protocol.text import dump_json
from housecall_server.assert_ai.specs import as_harness_job
from housecall_server.db.database import Record, announce, chunks
from housecall_server.db.tables import api_keys, attempts, runners, runs, sessions, specs
from housecall_server.devices.links import Link
from housecall_server.devices.registry import IS_ALIVE, lock_runner
from housecall_server.devices.standing import fault_of, person_fault
from housecall_server.leases.matching import REQUIREMENTS, can_take, offered_target
from housecall_server.leases.terms import terms_for
from housecall_server.leases.transitions import finish, grant, lock_run, release
from housecall_server.model_keys.store import keys_for_lease
from housecall_server.settings import Settings
from housecall_server.signals import DISPATCH


class OwedCancel(NamedTuple):
    link: Link
    run_pk: int
    frame: Cancel


class Offer(NamedTuple):
    run_pk: int
    attempt: int
    frame: bytes


@dataclass
class Survey:
    """One snapshot. It only suggests: `claim` checks each match again, under the locks."""

    cancels: list[OwedCancel] = field(default_factory=list)
    matches: dict[Link, int] = field(default_factory=dict)
    ended: list[Link] = field(default_factory=list)


_HOLDS_A_RUN = exists().where(runs.c.holder_id == runners.c.id)
_STATES = select(runners.c.id, runners.c.connection_id, IS_ALIVE.label("alive"), _HOLDS_A_RUN.label("busy"))
_OWED = (
    select(*attempts.c["runner_id", "run_pk", "attempt", "reason"], runs.c.id).join(runs).where(attempts.c.cancel_owed)
)
_QUEUED = select(*REQUIREMENTS).where(runs.c.status == "queued").order_by(runs.c.pk)


def survey(db: Connection, links: Sequence[Link]) -> Survey:
    found = Survey()
    states: dict[str, Record] = {}
    owed: dict[str, list[Record]] = defaultdict(list)
    for ids in chunks([link.runner.id for link in links]):
        states.update((state.id, state) for state in db.execute(_STATES.where(runners.c.id.in_(ids))))
        for row in db.execute(_OWED.where(attempts.c.runner_id.in_(ids))):
            owed[row.runner_id].append(row)
    idle = []
    for link in links:
        state = states[link.runner.id]
        if state.connection_id in (link.id, None):
            found.cancels += [
                OwedCancel(link, row.run_pk, Cancel(id=row.id, attempt=row.attempt, reason=row.reason or ""))
                for row in owed[link.runner.id]
            ]
        if state.connection_id != link.id or not state.alive:
            found.ended.append(link)
        elif not state.busy:
            idle.append(link)
    found.matches = _match(db, idle)
    return found


def _match(db: Connection, idle: Sequence[Link]) -> dict[Link, int]:
    """Oldest run first, and each to one runner."""
    matches: dict[Link, int] = {}
    teams: dict[str, list[Link]] = defaultdict(list)
    for link in idle:
        if link.runner.session_id is None:
            teams[link.runner.team_id].append(link)
            continue
        run = db.execute(_QUEUED.where(runs.c.runner_id == link.runner.id).limit(1)).first()
        if run and can_take(link.runner, run):
            matches[link] = run.pk
    for team_id, free in teams.items():
        for run in db.execute(_QUEUED.where(runs.c.team_id == team_id, ~runs.c.claimed)).all():
            if taker := next((link for link in free if can_take(link.runner, run)), None):
                matches[taker] = run.pk
                free.remove(taker)
    return matches


def claim(db: Connection, link: Link, run_pk: int, settings: Settings) -> Offer | None:
    """Lease the run to the link's runner, unless either has moved on since the survey."""
    runner = link.runner
    if lock_runner(db, runner.id) != link.id or db.scalar(select(runs.c.pk).where(runs.c.holder_id == runner.id)):
        return None
    run = lock_run(db, select(runs).where(runs.c.pk == run_pk, runs.c.status == "queued"), skip_locked=True)
    if run is None or not can_take(runner, run) or fault_of(db, runner.id):
        return None
    keys = keys_for_lease(db, run.team_id, run.providers, settings)
    if not run.claimed and _has_lost_access(db, run):
        finish(db, run, "cancelled", "The run was cancelled, because whoever submitted it has lost access since.")
        announce(db, DISPATCH)
        return None
    terms = terms_for(runner.capabilities, settings)
    job = EvalJob(
        id=run.id,
        suite=run.suite,
        run=run.run,
        attempt=run.attempt + 1,
        lease_token=grant(db, run, runner.id, offered_target(runner, run), terms.offer_seconds),
        lease_seconds=terms.lease_seconds,
        spec=db.execute(select(specs.c.body).where(specs.c.pk == run.spec_pk)).scalar_one(),
        env=keys.env,
        env_problems=keys.problems,
        submitted_by=run.submitted_by,
    )
    if run.engine == ASSERT_AI:
        job = as_harness_job(db, job, runner.id, None if run.claimed else run.target_name)
    return Offer(run.pk, job.attempt, dump_json(job))


def _has_lost_access(db: Connection, run: Record) -> bool:
    """On a shared runner, queued work would otherwise outlive a revocation. A key that only expired does not count."""
    revoked = exists().where(api_keys.c.id == sessions.c.key_id, api_keys.c.revoked_at.is_not(None))
    lost = revoked | person_fault(sessions.c.user_id).is_not(None)
    return bool(db.scalar(select(lost).select_from(sessions).where(sessions.c.id == run.session_id)))


def withdraw(db: Connection, offer: Offer, settings: Settings) -> None:
    """Take back an offer that was never sent."""
    same = select(runs).where(runs.c.pk == offer.run_pk, runs.c.attempt == offer.attempt, runs.c.status == "running")
    if run := lock_run(db, same):
        release(db, run, "The runner left before the offer was sent.", settings)


def mark_told(db: Connection, cancels: Sequence[OwedCancel]) -> None:
    for owed in cancels:
        told = update(attempts).where(attempts.c.run_pk == owed.run_pk, attempts.c.attempt == owed.frame.attempt)
        db.execute(told.values(cancel_owed=False))
