"""Run one of a trial's checks, on what the agent has said and done so far."""

from housecall.checks.base import Evidence, Grade, Ungraded
from housecall.engine.conversation import Conversed
from housecall.engine.rig import Rig
from housecall.protocol.cases import Case
from housecall.protocol.grading import Applied, applied_checks
from housecall.protocol.results import CheckResult
from housecall.protocol.suite import RunSpec
from housecall.protocol.tasks import is_advisory
from housecall.protocol.text import well_formed
from housecall.protocol.worlds import World
from housecall.workspaces.workspace import Workspace


class Checking:
    """After `run`, `fatal` says why no later trial could be scored either."""

    def __init__(self, rig: Rig, spec: RunSpec, case: Case, workspace: Workspace | None, world: World | None) -> None:
        self._rig = rig
        self._world = world
        self.spec = spec
        self.case = case
        self.workspace = workspace
        self.applied = applied_checks(spec, case)
        self.fatal: str | None = None

    async def run(self, applied: Applied, so_far: Conversed) -> CheckResult:
        evidence = Evidence(
            transcript=so_far.transcript if applied.turn is None else so_far.transcript[: applied.turn + 1],
            one_turn=applied.turn is not None,
            history=self.case.history,
            expected=applied.expected,
            metadata=self.case.metadata,
            tags=self.case.tags,
            workspace=self.workspace,
            world=so_far.world,
            world_spec=self._world,
            changes=so_far.workspace.diff if so_far.workspace and applied.turn is None else None,
        )
        try:
            grade = await self._rig.grade(self.spec, applied.check, evidence)
            result = result_of(applied, grade)
        except Exception as error:
            return result_of(applied, Ungraded(f"The check crashed: {type(error).__name__}: {error}"))
        if isinstance(grade, Ungraded) and grade.fatal:
            self.fatal = grade.reason
        return result


def weight_of(applied: Applied) -> float:
    return applied.check.weight if applied.weight is None else applied.weight


def result_of(applied: Applied, grade: Grade | Ungraded, *, skipped: bool = False) -> CheckResult:
    check = applied.check
    passed = score = None
    if isinstance(grade, Grade):
        passed, score = grade.passed, float(grade.passed) if grade.score is None else grade.score
        if check.negate:
            passed, score = not passed, 1 - score
    return CheckResult(
        name=check.title,
        type=check.type,
        passed=passed,
        score=score,
        reason=well_formed(grade.reason),
        skipped=skipped,
        advisory=is_advisory(check),
        weight=weight_of(applied),
        turn=applied.turn,
        judgment=grade.judgment,
        panel=list(grade.panel),
        disagreement=grade.disagreement if isinstance(grade, Grade) else None,
        findings=list(grade.findings) if isinstance(grade, Grade) else [],
    )
