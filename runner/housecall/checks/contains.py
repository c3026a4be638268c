"""The `contains` check: the answer holds the text, all of several, or one of them."""

from functools import partial

from housecall.checks.answers import show, unclear, without_blocking
from housecall.checks.base import Evidence, Grade, Ungraded
from housecall.protocol.checks.matching.choices import as_choice, chosen_in
from housecall.protocol.checks.matching.values import comparable, read_needles
from housecall.protocol.checks.matching.whole import find_whole, plain
from housecall.protocol.suite.checks.kinds import ContainsCheck
from housecall.protocol.text import clip


async def grade(spec: ContainsCheck, evidence: Evidence) -> Grade | Ungraded:
    needles, text = read_needles(spec.wanted(evidence.expected), trim=spec.whole), evidence.text
    if spec.whole:
        shown = evidence.as_in_cell if spec.value is None else None
        return await without_blocking(partial(_grade_whole, spec, needles, shown), text)
    searched = comparable(text, spec.ignore_case)
    present = [needle for needle in needles if comparable(needle, spec.ignore_case) in searched]
    return _conclude(spec, needles, present, text)


def _grade_whole(spec: ContainsCheck, needles: list[str], shown: str | None, text: str) -> Grade | Ungraded:
    """`shown` is another spelling of the expected answer."""
    answer = plain(text)
    choices = {needle: choice for needle in needles if (choice := as_choice(plain(needle)))}
    allowed = {choice.lower() for choice in choices.values()}
    present, doubts, note = [], [], ""
    for needle in needles:
        if choice := choices.get(needle):
            options, sure = chosen_in(answer, like=choice)
            named = ", ".join(sorted(each.upper() if len(each) == 1 else each for each in options))
            note = f" as its choice (it {'chooses' if sure else 'names'} {named or 'nothing'})"
            if choice.lower() in options and options <= allowed and (sure or len(options) > 1):
                present.append(needle)
            elif choice.lower() in options and not sure:
                doubts.append(unclear(named, needle))
            continue
        found = [find_whole(plain(each), answer, spec.ignore_case) for each in (needle, shown) if each]
        if any(each.sure for each in found):
            present.append(needle)
        elif written := found[0].unclear:
            doubts.append(unclear(written, needle))
        elif comparable(needle, spec.ignore_case) in comparable(text, spec.ignore_case):
            note = " on its own, as a whole word or as the final number"
    grade = _conclude(spec, needles, present, text, note)
    could_pass = len(present) + len(doubts) >= (1 if spec.any else len(needles))
    return doubts[0] if could_pass and not grade.passed else grade


def _conclude(spec: ContainsCheck, needles: list[str], present: list[str], text: str, note: str = "") -> Grade:
    if len(present) >= (1 if spec.any else len(needles)):
        return Grade(True, f"the answer contains {_listed(present)}")
    missing = [needle for needle in needles if needle not in present]
    if not (note or spec.ignore_case) and missing[0].casefold() in text.casefold():
        note = f" (it has {show(missing[0])} in other capitals; see ignore_case)"
    return Grade(False, f"the answer does not contain {_listed(missing)}{note}")


def _listed(needles: list[str]) -> str:
    return clip(", ".join(map(show, needles)), 300)
