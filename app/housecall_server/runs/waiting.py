"""Why a run is not being worked on, in words that say what to do."""

import time
from collections.abc import Callable, Sequence

from housecall.protocol.frames import SUITE_V1
from housecall_server.db.database import Record
from housecall_server.devices.registry import Runner
from housecall_server.leases.matching import engine_capability, lacks, works_for


def why_waiting(run: Record, online: Callable[[], Sequence[Runner]]) -> str | None:
    """`run` is joined with its runner. `online` gives the team's runners, and is called only if they matter."""
    now = time.time()
    if run.status == "running" and run.claimed and (run.lease_expires_at or 0) < now:
        # A local run's server dies with it, so nothing may have been there to reap the lease.
        return _interrupted(run)
    if run.status != "queued":
        return None
    if not run.claimed:
        return why_nobody_can_take(run, online()) or "Waiting for a runner to be free."
    if run.runner_id is None:
        return f"Only the device that has its suite can execute this retry. There, run: housecall run --resume {run.id}"
    if (needed := engine_capability(run)) not in run.runner_capabilities:
        advice = "Upgrade it" if needed == SUITE_V1 else "Install assert-ai there"
        return f"The runner that claimed this run lacks the capability {needed}. {advice}, and resume the run."
    return _interrupted(run) if run.runner_online_until < now else "Waiting for its turn on the runner that claimed it."


def _interrupted(run: Record) -> str:
    return f"The run was interrupted: its runner on {run.runner_name} is gone. Resume it there, or cancel it."


def why_nobody_can_take(run: Record, online: Sequence[Runner]) -> str | None:
    if not online:
        return "No runner is online. Start one on a machine that can reach the agent."
    obstacles = [(list(lacks(runner, run)), not works_for(runner, run)) for runner in online]
    missing, private = min(obstacles, key=lambda obstacle: (len(obstacle[0]) + obstacle[1], obstacle[1]))
    faults = [f"lacks {' and '.join(missing)}"] if missing else []
    if private:
        faults.append("takes only its owner's runs (start it with --shared, or submit the run as its owner)")
    return f"No online runner can take this run. The nearest {', and '.join(faults)}." if faults else None
