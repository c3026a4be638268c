"""The `equals` check: the trimmed answer is the text, or the same JSON."""

from functools import partial

from housecall.checks.answers import answer_as_json, show
from housecall.checks.base import Evidence, Grade, Ungraded
from housecall.protocol.checks.matching.values import comparable, json_identity
from housecall.protocol.suite.checks.kinds import EqualsCheck
from housecall.protocol.text import json_excess


async def grade(spec: EqualsCheck, evidence: Evidence) -> Grade | Ungraded:
    wanted = spec.wanted(evidence.expected)
    if isinstance(wanted, str):
        # Both are trimmed: a YAML block ends in a line break that no trimmed answer could have.
        found, wanted = evidence.text.strip(), wanted.strip()
    else:
        try:
            found = answer_as_json(evidence)
        except ValueError as error:
            return Grade(False, f"{error}, so it is not {show(wanted)}")
    text_as = partial(comparable, ignore_case=spec.ignore_case)
    # The wanted value is within the limits on JSON, so an answer past them is something else.
    if not json_excess(found) and json_identity(found, text_as) == json_identity(wanted, text_as):
        return Grade(True, f"the answer is {show(found)}")
    return Grade(False, f"the answer is {show(found)}, not {show(wanted)}")
