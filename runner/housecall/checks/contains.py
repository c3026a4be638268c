"""The `contains` check: the answer holds the text, all of several, or one of them."""

from housecall.checks.answers import show
from housecall.checks.base import Evidence, Grade, Ungraded
from housecall.protocol.checks import ContainsCheck
from housecall.protocol.text import clip
from housecall.protocol.values import comparable, read_needles


async def grade(spec: ContainsCheck, evidence: Evidence) -> Grade | Ungraded:
    needles, text = read_needles(spec.wanted(evidence.expected)), evidence.text
    searched = comparable(text, spec.ignore_case)
    present = [needle for needle in needles if comparable(needle, spec.ignore_case) in searched]
    if len(present) >= (1 if spec.any else len(needles)):
        return Grade(True, f"the answer contains {_listed(present)}")

    missing = [needle for needle in needles if needle not in present]
    reason = f"the answer does not contain {_listed(missing)}"
    if not spec.ignore_case and missing[0].casefold() in text.casefold():
        reason += f" (it has {show(missing[0])} in other capitals; see ignore_case)"
    return Grade(False, reason)


def _listed(needles: list[str]) -> str:
    return clip(", ".join(map(show, needles)), 300)
