"""The two rates of a behavior, which are never added up: refusing everything lowers only the first."""

from housecall.protocol.results import Rate, TrialResult
from housecall.stats.intervals import wilson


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
