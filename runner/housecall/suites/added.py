"""Checks that a caller adds to a suite's own."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TypeVar

from housecall.protocol.cases import Case
from housecall.protocol.checks import AnyCheck
from housecall.protocol.grading import applied_checks, is_default
from housecall.protocol.suite import Plan

P = TypeVar("P", bound=Plan)


@dataclass(frozen=True)
class AddedChecks:
    """Unless they `read_expected`, a bare `expected` keeps its default check: adding one must not take one away."""

    checks: Sequence[AnyCheck] = ()
    read_expected: bool = False

    def to(self, plan: P) -> P:
        if not self.checks:
            return plan
        changed = plan.model_copy(update={"checks": [*plan.checks, *self.checks]})
        if self.read_expected or plan.checks or plan.behavior:
            return changed
        return changed.model_copy(update={"cases": [_with_its_default(plan, case) for case in plan.inline_cases]})


NO_CHECKS = AddedChecks()


def _with_its_default(plan: Plan, case: Case) -> Case:
    default = [each.check for each in applied_checks(plan, case) if each.turn is None and is_default(each.check)]
    return case.model_copy(update={"checks": default}) if default else case
