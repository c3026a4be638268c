"""What a trial is called where it is shown, and which of a case's repeats stands for them all."""

from typing import Literal

from housecall.protocol.results import Outcome, TrialResult

State = Literal[Outcome, "skipped"]

# Within a rank the lower score is the worse, and then the earlier repeat.
RANKS: dict[State, int] = {"fail": 0, "error": 0, "unscored": 1, "pass": 2, "skipped": 3}


def state_of(result: TrialResult) -> State:
    return "skipped" if result.skipped and result.outcome == "unscored" else result.outcome


def badness(result: TrialResult) -> tuple[int, float, int]:
    """The worst trial has the least."""
    return RANKS[state_of(result)], result.score or 0, result.repeat
