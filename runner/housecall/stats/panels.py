"""What a trial adds to the count of a panel's disagreements."""

from housecall.protocol.results import TrialResult


def panel_flags(result: TrialResult) -> dict[str, bool | None]:
    """Nothing, unless at least two members gave a verdict on one of its checks."""
    voted = [c for c in result.checks if c.panel and c.passed is not None and sum(not m.error for m in c.panel) > 1]
    return {"disagreements": any(check.disagreement for check in voted)} if voted else {}
