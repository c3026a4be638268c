"""What a trial adds to a run's count of criteria."""

import math

from housecall.protocol.results import TrialResult


def criteria_met(result: TrialResult) -> tuple[int, int]:
    """How many were met, and how many were judged. Under `negate`, a criterion is met when the judge says no."""
    met = judged = 0
    for check in result.checks:
        if check.type == "criteria" and check.passed is not None and check.judgment and check.judgment.criteria:
            verdicts = check.judgment.criteria
            yes = sum(verdict.passed for verdict in verdicts)
            negated = check.score is not None and not math.isclose(check.score, yes / len(verdicts), abs_tol=0.001)
            met += len(verdicts) - yes if negated else yes
            judged += len(verdicts)
    return met, judged
