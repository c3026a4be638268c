"""The `max_seconds` check: the slowest graded answer came in time."""

from housecall.checks.base import Evidence, Grade, Ungraded
from housecall.protocol.suite.checks.kinds import MaxSecondsCheck


async def grade(spec: MaxSecondsCheck, evidence: Evidence) -> Grade | Ungraded:
    turns = evidence.graded_turns
    slowest = max(turn.seconds for turn in turns)
    passed = slowest <= spec.value
    subject = "the answer" if len(turns) == 1 else f"the slowest of {len(turns)} answers"
    return Grade(passed, f"{subject} took {slowest:.3f} s, {'within' if passed else 'over'} {spec.value:g} s")
