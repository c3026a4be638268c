"""The `command` check: a shell command exits 0 in the workspace."""

from housecall.checks.base import Evidence, Grade, Ungraded
from housecall.checks.running import FAILURES, NO_WORKSPACE, prepared, verdict_for
from housecall.protocol.suite.checks.workspace import CommandCheck


async def grade(spec: CommandCheck, evidence: Evidence) -> Grade | Ungraded:
    if evidence.workspace is None:
        return NO_WORKSPACE
    try:
        async with prepared(spec, evidence.workspace) as place:
            ran = await place.run({})
    except FAILURES as error:
        return verdict_for(spec, error)
    # A command that we had to stop gave no answer, which `negate` must not turn into a pass.
    return Grade(ran.succeeded if ran.exited else spec.negate, ran.reason(f"the command {ran.ending}"))
