"""The `number` check: the answer's last number is within the tolerance, in exact decimal arithmetic."""

import re
from collections import deque
from decimal import Context, Decimal

from housecall.checks.base import Evidence, Grade, Ungraded
from housecall.protocol.checks import NumberCheck
from housecall.protocol.text import as_text, clip
from housecall.protocol.values import MAX_NUMBER_DIGITS, NUMBER, number_in, read_number

# Wide enough that adding any tolerance to any value rounds nothing.
_EXACT = Context(prec=4 * MAX_NUMBER_DIGITS)
_LAST_DIGIT = re.compile(r".*\d", re.DOTALL)


async def grade(spec: NumberCheck, evidence: Evidence) -> Grade | Ungraded:
    written = spec.wanted(evidence.expected)
    wanted, tolerance = read_number(written), Decimal(repr(spec.tolerance))
    found = _last_number(evidence.text)
    if found is None:
        return Grade(False, "the answer holds no number")

    number = number_in(found)
    # The answer's number is only compared, never computed with: it may have a million digits.
    passed = number is not None and _EXACT.subtract(wanted, tolerance) <= number <= _EXACT.add(wanted, tolerance)
    reason, target = f"the answer's last number is {clip(found[0], 60)}", clip(as_text(written).strip(), 60)
    if tolerance:
        return Grade(passed, f"{reason}, {'' if passed else 'not '}within {spec.tolerance:g} of {target}")
    return Grade(passed, reason if passed else f"{reason}, not {target}")


def _last_number(text: str) -> re.Match[str] | None:
    upto = _LAST_DIGIT.match(text)
    if upto is None:
        return None
    # No number spans a space or a line break, so a long answer need not be read from its start.
    start = max(text.rfind(" ", 0, upto.end()), text.rfind("\n", 0, upto.end()), 0)
    return deque(NUMBER.finditer(text, start), maxlen=1).pop()
