"""Which checks apply to a case, and the faults of a run that no single field shows."""

from collections.abc import Iterator
from typing import Any, NamedTuple

from housecall.protocol.cases import Case
from housecall.protocol.checks import AnyCheck, ContainsCheck, CorrectCheck, JudgeCheck
from housecall.protocol.limits import MAX_TRIALS
from housecall.protocol.suite import Plan

_CONTAINS_EXPECTED = ContainsCheck()
_AGREES_WITH_EXPECTED = CorrectCheck()


class Applied(NamedTuple):
    """A check where it applies: to one turn, counted from 0, or to the whole trial."""

    check: AnyCheck
    expected: Any
    turn: int | None = None


class Fault(NamedTuple):
    """Where in the suite, as keys and indexes, and what is wrong there."""

    where: tuple[str | int, ...]
    message: str


def applied_checks(plan: Plan, case: Case) -> list[Applied]:
    """The case's checks in order. An `expected` that no check is written for gets the default one."""
    default = _AGREES_WITH_EXPECTED if plan.judge else _CONTAINS_EXPECTED
    applied: list[Applied] = []
    expected_is_used = False
    for index, turn in enumerate(case.turns):
        if turn.expected is None:
            expected_is_used |= any(check.needs_expected for check in turn.checks)
            applied += [Applied(check, case.expected, index) for check in turn.checks]
        else:
            applied += [Applied(check, turn.expected, index) for check in turn.checks or [default]]
    overall = [*plan.checks, *case.checks]
    if not overall and case.expected is not None and not expected_is_used:
        overall = [default]
    return applied + [Applied(check, case.expected) for check in overall]


def find_faults(plan: Plan, max_trials: int = MAX_TRIALS) -> Iterator[Fault]:
    """Everything that would keep these cases from being graded."""
    if plan.trial_count > max_trials:
        yield Fault(
            ("cases",),
            f"{plan.trial_count:,} trials are past the limit of {max_trials:,} in one run. "
            "Lower repeats, or split the suite.",
        )
    seen: set[str] = set()
    for index, case in enumerate(plan.inline_cases):
        for message in _case_faults(plan, case, seen):
            yield Fault(("cases", index), message)
        seen.add(case.id)


def _case_faults(plan: Plan, case: Case, earlier_ids: set[str]) -> Iterator[str]:
    if case.id in earlier_ids:
        yield f'duplicate case id "{case.id}". Give each case its own id; to try one case several times, set repeats.'
    applied = applied_checks(plan, case)
    if not applied:
        yield f'case "{case.id}" has no check, so it could not fail. Give it "expected" or "checks".'
    for check, expected, _ in applied:
        if isinstance(check, JudgeCheck) and not (check.judge or plan.judge):
            yield f'the {check.type} check needs a judge. Add "judge: provider/model" to the suite, or pass --judge.'
        if not check.needs_expected:
            continue
        if expected is None:
            either = "" if isinstance(check, JudgeCheck) else ', or give the check a "value"'
            yield f'the {check.type} check has nothing to compare with. Give case "{case.id}" an "expected"{either}.'
            continue
        try:
            check.accept(expected)
        except ValueError as error:
            yield f'"expected" of case "{case.id}" does not suit the {check.type} check: {error}.'
