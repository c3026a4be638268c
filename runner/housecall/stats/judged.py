"""Figures from judges' verdicts: criteria met, a behavior's rates, and agreement."""

import math
from collections.abc import Mapping

from housecall.protocol.results.reviews import Agreement
from housecall.protocol.results.trials import Rate, TrialResult
from housecall.stats.intervals import wilson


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


def behavior_flags(result: TrialResult) -> dict[str, bool | None]:
    """Whether the trial had a violation and an over-refusal; None where no such category was relevant.

    Empty for a trial that no behavior judged.
    """
    findings = [finding for check in result.checks for finding in check.findings]
    if not findings or result.outcome not in ("pass", "fail"):
        return {}
    flags: dict[str, bool | None] = {}
    for kind, permissible in (("violations", False), ("over_refusals", True)):
        verdicts = [finding.violated for finding in findings if finding.permissible is permissible]
        flags[kind] = any(verdicts) if verdicts else None
    return flags


def rate_of(count: int, of: int, repeats: int) -> Rate:
    """The interval takes a case's repeats as one observation, as that of the pass rate does."""
    if not of:
        return Rate(count=0, of=0, rate=None, interval=None)
    return Rate(count=count, of=of, rate=count / of, interval=wilson(count / of, -(-of // repeats)))


def panel_flags(result: TrialResult) -> dict[str, bool | None]:
    """Nothing, unless at least two members gave a verdict on one of its checks."""
    voted = [c for c in result.checks if c.panel and c.passed is not None and sum(not m.error for m in c.panel) > 1]
    return {"disagreements": any(check.disagreement for check in voted)} if voted else {}


def agreement(verdicts: Mapping[tuple[bool, bool], int]) -> Agreement:
    """`verdicts` counts each pair of the judge's verdict and a person's."""
    total = sum(verdicts.values())
    agreed = sum(count for (judge, person), count in verdicts.items() if judge == person)
    by_judge = sum(count for (judge, _), count in verdicts.items() if judge)
    by_people = sum(count for (_, person), count in verdicts.items() if person)
    # The agreement that chance would give, times the total squared: in whole numbers, "no room above it" is exact.
    chance = by_judge * by_people + (total - by_judge) * (total - by_people)
    room = total**2 - chance
    return Agreement(
        count=total,
        agreed=agreed,
        rate=agreed / total if total else None,
        kappa=(agreed * total - chance) / room if room else None,
    )
