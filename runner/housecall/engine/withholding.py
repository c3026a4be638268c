"""`store_content: false`: what is left of a run once nothing that was asked or answered may leave the device."""

import hashlib
from collections.abc import Sequence

from housecall.protocol.results import CheckResult, TrialResult
from housecall.protocol.suite import RunSpec
from housecall.reports.wording import count

WITHHELD = "Not stored: the suite has store_content: false."

# Only what is listed leaves, so a field that is added later stays on the device by default.
_OF_A_TRIAL = (
    *("case_id", "repeat", "outcome", "score", "pass_score", "seconds", "cached", "skipped"),
    *("target_usage", "judge_usage", "generator_usage"),
)
_OF_A_CHECK = ("type", "passed", "score", "skipped", "advisory", "weight", "turn")


def opaque_id(case_id: str) -> str:
    """An id is text of the suite's too. It stays the same from run to run, so that runs can be compared."""
    return "hidden-" + hashlib.sha256(case_id.encode()).hexdigest()[:16]


def with_opaque_ids(spec: RunSpec) -> RunSpec:
    cases = [case.model_copy(update={"id": opaque_id(case.id)}) for case in spec.inline_cases]
    return spec.model_copy(update={"cases": cases})


def without_content(result: TrialResult) -> TrialResult:
    checks = [
        CheckResult(name=check.type, reason=WITHHELD, **{key: getattr(check, key) for key in _OF_A_CHECK})
        for check in result.checks
    ]
    kept = {key: getattr(result, key) for key in _OF_A_TRIAL}
    return TrialResult(checks=checks, error=result.error and WITHHELD, **kept)


def notes_to_store(warnings: Sequence[str], spec: RunSpec) -> Sequence[str]:
    """Warnings about a suite may quote its cases."""
    if spec.store_content or not warnings:
        return warnings
    return [f"The suite has {count(len(warnings), 'warning')}, which housecall validate shows. {WITHHELD}"]


def why_not_passed(result: TrialResult) -> str:
    failed = (
        f"{check.name}: {check.reason}" for check in result.checks if check.passed is False and not check.advisory
    )
    return result.error or "; ".join(failed) or "its score is too low"
