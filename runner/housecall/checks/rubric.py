"""The `rubric` check: a judge scores each dimension, and we take the weighted mean."""

import re
from collections.abc import Sequence
from functools import partial

from housecall.checks.base import Evidence, Grade, Ungraded
from housecall.checks.criteria import scope_of
from housecall.checks.judging.ask import judge_question, put_to_judge, unless_unseen
from housecall.checks.judging.asking import TEXT, closed, prompt_text
from housecall.checks.judging.transcript import fence
from housecall.checks.judging.verdicts import read_entries
from housecall.protocol.json_replies import UnusableReply, find_object
from housecall.protocol.results.trials import DimensionScore, Judgment
from housecall.protocol.suite.checks.kinds import RubricCheck
from housecall.protocol.suite.models import Model
from housecall.protocol.text import preview, well_formed
from housecall.system.providers.client import ModelClient

LOWEST, HIGHEST = 1, 5

_SCORES = list(range(LOWEST, HIGHEST + 1))
_ENTRY = closed({"reason": TEXT, "score": {"type": "integer", "enum": _SCORES}})
_ENTRY_OUTLINE = '{"reason": <one or two sentences>, "score": <1, 2, 3, 4 or 5>}'
_STRAY_SCORE = re.compile(r"""\bscore\\?["']\s*:\s*\\?["']?\d""", re.IGNORECASE)
# Weights such as 0.1 and 0.7 do not add up exactly in floats, and a mean at the threshold must pass.
_DIGITS = 9


async def grade(spec: RubricCheck, evidence: Evidence, *, client: ModelClient, judge: Model) -> Grade | Ungraded:
    """The judge is not shown the weights or the threshold, so it cannot aim at an outcome."""
    keys = [f"dimension_{number}" for number in range(1, len(spec.dimensions) + 1)]
    listed = "\n".join(
        f"{key} ({name}): {dimension.description}"
        for key, (name, dimension) in zip(keys, spec.dimensions.items(), strict=True)
    )
    data = fence(evidence)
    question = judge_question(
        prompt_text("rubric.txt").format(scope=scope_of(evidence), dimensions=listed),
        data,
        "{" + ", ".join(f'"{key}": {_ENTRY_OUTLINE}' for key in keys) + "}",
        closed(dict.fromkeys(keys, _ENTRY)),
        partial(_read, spec, keys, data.text),
    )
    asked = await put_to_judge(question, client=client, judge=judge)
    if isinstance(asked, Ungraded):
        return asked
    asked.record.dimensions = asked.value
    return unless_unseen(conclude(spec, asked.record), [each.reason for each in asked.value])


def conclude(spec: RubricCheck, judgment: Judgment) -> Grade:
    scores = judgment.dimensions
    mean = round(sum(each.weight * each.score for each in scores) / sum(each.weight for each in scores), _DIGITS)
    passed = mean >= spec.threshold
    named = "; ".join(
        f"{each.dimension} {each.points:.3g}/{HIGHEST} ({preview(each.reason, 300) or 'no reason given'})"
        for each in sorted(scores, key=lambda each: each.score)
    )
    shown = next(text for digits in range(3, 11) if (float(text := f"{mean:.{digits}g}") >= spec.threshold) == passed)
    standing = "reaches" if passed else "is below"
    return Grade(passed, f"The weighted mean {shown} {standing} {spec.threshold:g}: {named}", mean, judgment)


def _read(spec: RubricCheck, keys: Sequence[str], shown: str, reply: str) -> list[DimensionScore]:
    entries = read_entries(reply, keys, shown)
    if _STRAY_SCORE.search(find_object(reply, keys)[2]):
        raise UnusableReply("it holds a second score outside the JSON object")
    scores = []
    for (key, entry), (name, dimension) in zip(entries.items(), spec.dimensions.items(), strict=True):
        points, reason = entry.get("score"), entry.get("reason")
        if isinstance(points, bool) or not isinstance(points, int | float) or points not in _SCORES:
            raise UnusableReply(f'"score" of "{key}" must be one of the numbers 1, 2, 3, 4 and 5, without quotes')
        if not isinstance(reason, str):
            raise UnusableReply(f'"reason" of "{key}" must be text')
        score = (points - LOWEST) / (HIGHEST - LOWEST)
        reason = well_formed(reason).strip()
        scores.append(
            DimensionScore(dimension=name, weight=dimension.weight, points=points, score=score, reason=reason)
        )
    return scores
