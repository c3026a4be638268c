"""Why a run is not being worked on, in words that say what to do."""

import time
from collections.abc import Sequence
from functools import cache, partial
from typing import Any

from sqlalchemy import Connection, Select, Text, bindparam, or_, type_coerce

from housecall.protocol.text import dump_json
from housecall.protocol.wire.frames import SUITE_V1
from housecall_server.db.database import Record
from housecall_server.db.tables import runners
from housecall_server.devices.registry import ONLINE, Runner, online_runners
from housecall_server.leases.matching import can_take, engine_capability, lacks, works_for
from housecall_server.leases.search import needs_of

_SAMPLE = 8
_WORKS_FOR_THE_SUBMITTER = or_(runners.c.owner_id.is_(None), runners.c.owner_id == bindparam("submitter"))
_SOME_OF_THE_SUBMITTERS = ONLINE.where(_WORKS_FOR_THE_SUBMITTER).limit(_SAMPLE)


class Fleet:
    """A team's online runners, within one transaction. All are read only if a few likely ones cannot take a run."""

    def __init__(self, db: Connection, team_id: str) -> None:
        self._online = partial(online_runners, db, team_id)
        self._all = cache(lambda: list(self._online()))
        self._reasons: dict[str, str | None] = {}

    def why_nobody_can_take(self, run: Record) -> str | None:
        if (needs := needs_of(run)) not in self._reasons:
            likely = self._online(_likely_to_take(run), submitter=run.submitted_by)
            has_taker = any(can_take(runner, run) for runner in likely)
            self._reasons[needs] = None if has_taker else _why_nobody_can_take(run, self._all())
        return self._reasons[needs]


def _likely_to_take(run: Record) -> Select[*tuple[Any, ...]]:
    query = _SOME_OF_THE_SUBMITTERS
    if run.device_id is not None:
        query = query.where(runners.c.device_id == run.device_id)
    for name, value in run.labels.items():
        label = dump_json({name: value})[1:-1].decode()
        query = query.where(type_coerce(runners.c.labels, Text).contains(label, autoescape=True))
    return query


def why_waiting(run: Record, fleet: Fleet) -> str | None:
    """`run` is joined with its runner."""
    now = time.time()
    if run.status == "running" and run.claimed and (run.lease_expires_at or 0) < now:
        # A local run's server dies with it, so nothing may have been there to reap the lease.
        return _interrupted(run)
    if run.status != "queued":
        return None
    if not run.claimed:
        return fleet.why_nobody_can_take(run) or "Waiting for a runner to be free."
    if run.runner_id is None:
        return f"Only the device that has its suite can execute this retry. There, run: housecall run --resume {run.id}"
    if (needed := engine_capability(run)) not in run.runner_capabilities:
        advice = "Upgrade it" if needed == SUITE_V1 else "Install assert-ai there"
        return f"The runner that claimed this run lacks the capability {needed}. {advice}, and resume the run."
    return _interrupted(run) if run.runner_online_until < now else "Waiting for its turn on the runner that claimed it."


def _interrupted(run: Record) -> str:
    return f"The run was interrupted: its runner on {run.runner_name} is gone. Resume it there, or cancel it."


def _why_nobody_can_take(run: Record, online: Sequence[Runner]) -> str | None:
    if not online:
        return "No runner is online. Start one on a machine that can reach the agent."
    obstacles = [(list(lacks(runner, run)), not works_for(runner, run)) for runner in online]
    missing, private = min(obstacles, key=lambda obstacle: (len(obstacle[0]) + obstacle[1], obstacle[1]))
    faults = [f"lacks {' and '.join(missing)}"] if missing else []
    if private:
        faults.append("takes only its owner's runs (start it with --shared, or submit the run as its owner)")
    return f"No online runner can take this run. The nearest {', and '.join(faults)}." if faults else None
