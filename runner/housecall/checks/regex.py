"""The `regex` check: the pattern matches somewhere in the answer, within a time limit."""

from housecall.checks import timed
from housecall.checks.answers import show
from housecall.checks.base import Evidence, Grade, Ungraded
from housecall.protocol.checks.matching.values import comparable, read_pattern
from housecall.protocol.suite.checks.kinds import RegexCheck


async def grade(spec: RegexCheck, evidence: Evidence) -> Grade | Ungraded:
    return await search(spec.wanted(evidence.expected), evidence.text, "the answer")


async def search(source: str, text: str, where: str) -> Grade | Ungraded:
    """Passes if the pattern matches somewhere in the text."""
    pattern, text = read_pattern(source), comparable(text)
    shown = show(pattern.pattern)
    try:
        found = await timed.within_limit(lambda deadline: deadline.search(pattern, text))
    except TimeoutError:
        return Ungraded(f"the search for {shown} took more than {timed.LIMIT_SECONDS:g} s. Simplify its repeats")
    except MemoryError:
        return Ungraded(f"the search for {shown} ran out of memory. Simplify its repeats")
    if found is None:
        return Grade(False, f"nothing in {where} matches {shown}")
    return Grade(True, f"{show(found[0])} in {where} matches {shown}")
