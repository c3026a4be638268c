"""The `number` check: the answer's final number is within the tolerance, in exact arithmetic."""

from fractions import Fraction

from housecall.checks.answers import unclear, without_blocking
from housecall.checks.base import Evidence, Grade, Ungraded
from housecall.protocol.checks.matching.numbers import final_number, spell
from housecall.protocol.checks.matching.values import read_number
from housecall.protocol.suite.checks.kinds import NumberCheck
from housecall.protocol.text import clip


async def grade(spec: NumberCheck, evidence: Evidence) -> Grade | Ungraded:
    wanted = read_number(spec.wanted(evidence.expected), worked=spec.value is None)
    tolerance = Fraction(repr(spec.tolerance))
    found = await without_blocking(final_number, evidence.text)
    if found is None:
        return Grade(False, "the answer holds no number")

    passed = found.value is not None and abs(found.value - wanted) <= tolerance
    written, target = clip(found.text, 60), clip(spell(wanted), 60)
    if not passed and any(abs(other - wanted) <= tolerance for other in (*found.others, *found.parts[-1:])):
        return unclear(written, target)
    reason = f"the answer's last number is {written}"
    if found.value is not None and found.parts:
        reason += f", read as {clip(spell(found.value), 60)}"
    if tolerance:
        return Grade(passed, f"{reason}, {'' if passed else 'not '}within {spec.tolerance:g} of {target}")
    return Grade(passed, reason if passed else f"{reason}, not {target}")
