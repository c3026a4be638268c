"""The `regex` check."""

from typing import Any, Literal

from housecall.protocol.checks.base import Evidence, Grade, Ungraded, ValueCheck
from housecall.protocol.checks.matching import patterns
from housecall.protocol.checks.matching.patterns import read_pattern
from housecall.protocol.checks.matching.values import comparable, show
from housecall.protocol.checks.services import Services


class RegexCheck(ValueCheck):
    """Passes if the regular expression matches somewhere in the answer."""

    type: Literal["regex"] = "regex"

    def accept(self, value: Any) -> None:
        read_pattern(value)

    async def grade(self, evidence: Evidence, services: Services) -> Grade | Ungraded:
        return await search(self.wanted(evidence.expected), evidence.text, "the answer")


async def search(source: str, text: str, where: str) -> Grade | Ungraded:
    """Passes if the pattern matches somewhere in the text."""
    pattern, text = read_pattern(source), comparable(text)
    shown = show(pattern.pattern)
    try:
        found = await patterns.within_limit(lambda deadline: deadline.search(pattern, text))
    except TimeoutError:
        return Ungraded(f"the search for {shown} took more than {patterns.LIMIT_SECONDS:g} s. Simplify its repeats")
    except MemoryError:
        return Ungraded(f"the search for {shown} ran out of memory. Simplify its repeats")
    if found is None:
        return Grade(False, f"nothing in {where} matches {shown}")
    return Grade(True, f"{show(found[0])} in {where} matches {shown}")
