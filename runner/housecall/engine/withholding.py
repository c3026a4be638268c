"""`store_content: false`: what is left of a run once nothing that was asked or answered may leave the device."""

import hashlib
import re
from collections.abc import Mapping, Sequence
from functools import partial

from housecall.protocol.results import CheckResult, TrialResult
from housecall.protocol.runs import Run
from housecall.protocol.suite import Gate, RunSpec
from housecall.protocol.text import map_text

WITHHELD = "Not stored: the suite has store_content: false."
OPAQUE_ID = re.compile("hidden-[0-9a-f]{16}")

# Only what is listed leaves, so a field that is added later stays on the device by default.
_OF_A_TRIAL = (
    *("case_id", "repeat", "outcome", "score", "pass_score", "seconds", "cached", "skipped", "uncertain"),
    *("target_usage", "judge_usage", "generator_usage"),
)
_OF_A_CHECK = ("type", "passed", "score", "skipped", "advisory", "weight", "turn")


def opaque_id(case_id: str) -> str:
    """An id is text of the suite's too. It stays the same from run to run, so that runs can be compared."""
    return "hidden-" + hashlib.sha256(case_id.encode()).hexdigest()[:16]


def with_opaque_ids(spec: RunSpec) -> RunSpec:
    cases = [case.model_copy(update={"id": opaque_id(case.id)}) for case in spec.inline_cases]
    return spec.model_copy(update={"cases": cases})


def with_own_ids(run: Run, own_ids: Mapping[str, str]) -> Run:
    """The run as its owner reads it, with the suite's ids wherever the verdict names a case."""
    if not own_ids:
        return run
    restore = partial(OPAQUE_ID.sub, lambda found: own_ids.get(found[0], found[0]))
    return Run.model_validate(map_text(run.model_dump(mode="json"), restore))


def without_content(result: TrialResult, gate: Gate) -> TrialResult:
    """The server has the gate, so the tags that it names are no news there."""
    checks = [
        CheckResult(name=check.type, reason=WITHHELD, **{key: getattr(check, key) for key in _OF_A_CHECK})
        for check in result.checks
    ]
    kept = {key: getattr(result, key) for key in _OF_A_TRIAL}
    tags = [tag for tag in result.tags if tag in gate.tags]
    return TrialResult(
        checks=checks, error=result.error and WITHHELD, xfail=result.xfail and WITHHELD, tags=tags, **kept
    )


def notes_to_store(warnings: Sequence[str], spec: RunSpec) -> Sequence[str]:
    """Warnings about a suite may quote its cases."""
    if spec.store_content or not warnings:
        return warnings
    some = "1 warning" if len(warnings) == 1 else f"{len(warnings):,} warnings"
    return [f"The suite has {some}, which housecall validate shows. {WITHHELD}"]


def why_not_passed(result: TrialResult) -> str:
    failed = (
        f"{check.name}: {check.reason}" for check in result.checks if check.passed is False and not check.advisory
    )
    return result.error or "; ".join(failed) or "its score is too low"
