"""Checks that a caller adds to a suite's own."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TypeVar

from housecall.protocol.checks import AnyCheck
from housecall.protocol.suite import Plan

P = TypeVar("P", bound=Plan)


@dataclass(frozen=True)
class AddedChecks:
    checks: Sequence[AnyCheck] = ()

    def to(self, plan: P) -> P:
        return plan.model_copy(update={"checks": [*plan.checks, *self.checks]}) if self.checks else plan


NO_CHECKS = AddedChecks()
