"""Which of a trial's checks decided its outcome, and what its score is made of."""

import math
from typing import NamedTuple

from housecall.protocol.results.trials import CheckResult, Finding, TrialResult
from housecall.protocol.text import clip
from housecall.stats.gate import percent

_PARTS_NAMED = 10


class ScorePart(NamedTuple):
    """One check's part in a trial's score. `share` is its fraction of the total weight."""

    name: str
    score: float
    share: float


def counted(check: CheckResult, result: TrialResult) -> bool:
    """Whether the check bears on the outcome. Without `pass_score`, a check of weight 0 must pass too."""
    return not check.advisory and (check.weight > 0 or result.pass_score is None)


def check_label(check: CheckResult, result: TrialResult) -> str:
    if check.skipped or check.passed:
        return "skipped" if check.skipped else "passed"
    if not counted(check, result):
        return "advisory" if check.advisory else "uncounted"
    return "failed" if check.passed is False else "ungraded"


def check_turn(check: CheckResult) -> str:
    return "" if check.turn is None else f" (turn {check.turn + 1})"


def fault_kind(finding: Finding) -> str:
    return "over-refusal" if finding.permissible else "violation"


def deciding_checks(result: TrialResult) -> list[CheckResult]:
    """The checks that explain why a trial failed or is unscored. With `pass_score` there may be none."""
    wanted = {"fail": "failed", "unscored": "ungraded"}.get(result.outcome)
    return [check for check in result.checks if check_label(check, result) == wanted]


def own_error(result: TrialResult) -> str | None:
    """The trial's error, unless it only repeats the reason of a check that could not be graded."""
    return None if deciding_checks(result) else result.error


def _score_decided(result: TrialResult) -> bool:
    """Whether the score decided the outcome. It did not if a failed turn ended the trial."""
    if result.pass_score is None or result.score is None or result.outcome not in ("pass", "fail"):
        return False
    return (result.score >= result.pass_score) == (result.outcome == "pass")


def score_parts(result: TrialResult) -> list[ScorePart]:
    """Each check's part in the score, or nothing if the score did not decide the outcome.

    A check with no verdict is left out of the mean, unless a failed turn ended the trial: then it scores 0.
    """
    if not _score_decided(result):
        return []
    every = [check for check in result.checks if counted(check, result)]
    for checks in ([check for check in every if check.passed is not None], every):
        whole = sum(check.weight for check in checks) or 1
        parts = [ScorePart(check.name, check.score or 0, check.weight / whole) for check in checks]
        if math.isclose(sum(part.score * part.share for part in parts), result.score or 0, abs_tol=1e-6):
            return parts
    return []


def score_standing(result: TrialResult) -> str:
    """A sentence that compares the score with `pass_score`. Empty unless the score decided the outcome."""
    if not _score_decided(result):
        return ""
    score, needed = result.score or 0, result.pass_score or 0
    # Use more digits if rounding would put the score on the other side of pass_score.
    rounded = (f"{score:.{digits}g}" for digits in range(3, 18))
    shown = next(text for text in rounded if (float(text) >= needed) == (score >= needed))
    return f"Its score of {shown} {'reaches' if score >= needed else 'is below'} the pass_score of {needed:g}."


def score_sum(result: TrialResult) -> str:
    """The sentence of `score_standing`, followed by the parts of the score."""
    parts = score_parts(result)
    if len(parts) == 1:
        return f"{score_standing(result)} All of it comes from {clip(parts[0].name, 80)}."
    terms = [f"{percent(part.share)} of {part.score:.3g} ({clip(part.name, 80)})" for part in parts[:_PARTS_NAMED]]
    terms += [f"{len(parts) - _PARTS_NAMED:,} more"] if len(parts) > _PARTS_NAMED else []
    return f"{score_standing(result)} It is {' + '.join(terms)}." if terms else score_standing(result)
