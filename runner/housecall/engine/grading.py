"""The other half of a trial: its checks, cheapest first, and the result."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

from housecall.checks.base import Evidence, Grade, Ungraded
from housecall.engine.conversation import Conversed
from housecall.engine.outcome import settle
from housecall.engine.rig import Rig
from housecall.protocol.cases import Case
from housecall.protocol.checks import JudgeCheck, PythonCheck
from housecall.protocol.grading import Applied, applied_checks
from housecall.protocol.results import CheckResult, Exchange, TrialResult, Usage
from housecall.protocol.suite import RunSpec
from housecall.protocol.text import well_formed


class Graded(NamedTuple):
    result: TrialResult
    fatal: str | None  # why no later trial could be scored either


async def grade_trial(rig: Rig, spec: RunSpec, case: Case, repeat: int, conversed: Conversed) -> Graded:
    transcript, breakdown = conversed.transcript, conversed.breakdown
    checks: list[CheckResult] = []
    if breakdown:
        outcome, score = breakdown.outcome, None
        error: str | None = breakdown.message
        fatal = error if breakdown.fatal else None
    else:
        checks, fatal = await _run_checks(rig, spec, case, transcript)
        outcome, score = settle(checks, spec.pass_score)  # type: ignore[assignment]
        error = next(check.reason for check in checks if check.passed is None) if outcome == "unscored" else None
    result = TrialResult(
        case_id=case.id,
        repeat=repeat,
        outcome=outcome,
        score=score,
        input=breakdown.input if breakdown else transcript[-1].input,
        output=None if breakdown else transcript[-1].output,
        expected=case.expected,
        error=error,
        checks=checks,
        tags=case.tags,
        history=[message.model_dump() for message in case.history],
        transcript=transcript,
        seconds=round(sum(turn.seconds for turn in transcript), 6) if transcript else None,
        target_usage=_total([*(turn.usage for turn in transcript), breakdown.usage if breakdown else None]),
        judge_usage=_total(check.judgment.usage for check in checks if check.judgment),
        generator_usage=conversed.driver_usage,
    )
    return Graded(result, fatal)


async def _run_checks(
    rig: Rig, spec: RunSpec, case: Case, transcript: Sequence[Exchange]
) -> tuple[list[CheckResult], str | None]:
    """The results in the order in which the checks were written."""
    results: dict[int, CheckResult] = {}
    failed, fatal = False, None
    for index, applied in sorted(enumerate(applied_checks(spec, case)), key=lambda entry: _cost(entry[1])):
        if failed and spec.pass_score is None and isinstance(applied.check, JudgeCheck):
            results[index] = _result(applied, Ungraded("Skipped: the trial had already failed."), skipped=True)
            continue
        evidence = Evidence(
            transcript=transcript if applied.turn is None else transcript[: applied.turn + 1],
            one_turn=applied.turn is not None,
            history=case.history,
            expected=applied.expected,
            metadata=case.metadata,
            tags=case.tags,
        )
        try:
            grade = await rig.grade(spec, applied.check, evidence)
            results[index] = _result(applied, grade)
        except Exception as error:
            grade = Ungraded(f"The check crashed: {type(error).__name__}: {error}")
            results[index] = _result(applied, grade)
        failed |= results[index].passed is False
        if isinstance(grade, Ungraded) and grade.fatal:
            fatal = grade.reason
    return [results[index] for index in sorted(results)], fatal


def _cost(applied: Applied) -> int:
    return 2 if isinstance(applied.check, JudgeCheck) else int(isinstance(applied.check, PythonCheck))


def _result(applied: Applied, grade: Grade | Ungraded, *, skipped: bool = False) -> CheckResult:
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
        weight=check.weight,
        turn=applied.turn,
        judgment=grade.judgment,
        panel=list(grade.panel),
        disagreement=grade.disagreement if isinstance(grade, Grade) else None,
        findings=list(grade.findings) if isinstance(grade, Grade) else [],
    )


def _total(usages: Iterable[Usage | None]) -> Usage | None:
    known = [usage for usage in usages if usage]
    return sum(known[1:], known[0]) if known else None
