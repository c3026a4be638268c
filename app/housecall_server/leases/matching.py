"""Whether a runner may take a run, and if not, what it lacks."""

from collections.abc import Iterator, Sequence

from housecall.protocol.results.traces import PORT_VARIABLE
from housecall.protocol.wire.assert_ai import ASSERT_AI
from housecall.protocol.wire.devices import OfferedTarget
from housecall.protocol.wire.frames import (
    AGENT_EVAL_V1,
    DIRECT_V1,
    ENVIRONMENT_FILES_V1,
    ENVIRONMENT_V1,
    EXEC_V1,
    INPUT,
    KINDS_OF_RUN,
    SUITE_V1,
    TRACE_V1,
    uncovered,
)
from housecall_server.db.database import Record
from housecall_server.db.tables import runs
from housecall_server.devices.registry import Runner

# All of a run that this module reads.
REQUIREMENTS = runs.c[
    "pk",
    "team_id",
    "submitted_by",
    "claimed",
    "runner_id",
    "device_id",
    "labels",
    "engine",
    "needs_exec",
    "needs_offered_target",
    "target_name",
    "target_needs",
    "leased_target",
]


_NEEDS_IN_WORDS = {
    DIRECT_V1: "the suite has no world",
    ENVIRONMENT_V1: "the suite has a world, which a function reaches through a `context` parameter",
    ENVIRONMENT_FILES_V1: "the suite has a world and input files, for which a function needs `context` and `inputs`",
    TRACE_V1: f"the suite asks for traces, which its owner allows by exporting {PORT_VARIABLE}",
}


def engine_capability(run: Record) -> str:
    return AGENT_EVAL_V1 if run.engine == ASSERT_AI else SUITE_V1


def can_take(runner: Runner, run: Record) -> bool:
    if run.claimed:
        return run.runner_id == runner.id and engine_capability(run) in runner.capabilities
    in_queue_of = runner.session_id is None and runner.team_id == run.team_id
    return in_queue_of and works_for(runner, run) and not any(lacks(runner, run))


def works_for(runner: Runner, run: Record) -> bool:
    """Whether the runner takes the runs of whoever submitted this one."""
    return takes_runs_of(runner, run.submitted_by)


def takes_runs_of(runner: Runner, user_id: str | None) -> bool:
    return runner.owner_id in (None, user_id)


def lacks(runner: Runner, run: Record) -> Iterator[str]:
    """What keeps one of the team's runners from a run that was queued for them."""
    if run.device_id not in (None, runner.device_id):
        yield f'the device id "{run.device_id}"'
    if (needed := engine_capability(run)) not in runner.capabilities:
        yield f"the capability {needed}" + (" (see why with `housecall doctor`)" if needed == AGENT_EVAL_V1 else "")
    offered = offered_target(runner, run)
    declared = _declared(runner, offered.name) if offered and run.target_needs else None
    if offered and declared is not None:
        for need in uncovered(run.target_needs, declared):
            yield f'the capability {need} for the target "{offered.name}" ({_why_needed(need)})'
        if EXEC_V1 in run.target_needs and EXEC_V1 not in runner.capabilities:
            yield f"the capability {EXEC_V1} (only `housecall runner --allow-exec` takes such a suite)"
    elif run.needs_exec and EXEC_V1 not in runner.capabilities:
        safer = f"name a target that it offers ({', '.join(runner.targets)}), or " if runner.targets else ""
        yield f"the capability {EXEC_V1} ({safer}start it with --allow-exec)"
    for name, value in run.labels.items():
        if runner.labels.get(name) != value:
            yield f"the label {name}={value}"
    if not run.needs_offered_target:
        return
    if offered is None:
        wanted = f'the target "{run.target_name}"' if run.target_name else "exactly one target (the suite names none)"
        yield f"{wanted}; it offers {', '.join(runner.targets) or 'none'}"
    elif run.leased_target and offered != (first := OfferedTarget.model_validate(run.leased_target)):
        revision = f'at revision "{first.revision}"' if first.revision else "without a revision"
        yield f'the target "{first.name}" {revision}, on which the run began'


def _declared(runner: Runner, target: str) -> Sequence[str] | None:
    """What the target says that it can take. None if neither it nor its runner says, and it is tried on anything."""
    own = (runner.target_capabilities or {}).get(target)
    if own is None and any(kind in runner.capabilities for kind in KINDS_OF_RUN):
        return runner.capabilities
    return own


def _why_needed(need: str) -> str:
    return _NEEDS_IN_WORDS.get(need) or f'offer it with inputs=["{need.removeprefix(INPUT)}"]'


def offered_target(runner: Runner, run: Record) -> OfferedTarget | None:
    """The runner's own target that the run would be tried against."""
    if run.claimed or not run.needs_offered_target:
        return None
    name = run.target_name or (next(iter(runner.targets)) if len(runner.targets) == 1 else None)
    return OfferedTarget(name=name, revision=runner.targets[name]) if name and name in runner.targets else None
