"""Put questions about a trial to a judge."""

import re
from collections.abc import Callable, Iterable, Mapping
from typing import Any, TypeVar

from housecall.checks.base import HOW_TO_SHOW_CALLS, Evidence, Grade, Ungraded
from housecall.checks.judging.asking import Answered, GaveUp, Question, Role, ask, prompt_text
from housecall.checks.judging.transcript import Fenced, fence
from housecall.checks.judging.verdicts import read_verdicts, verdict_outline, verdict_schema
from housecall.protocol.results.trials import CriterionVerdict, Judgment
from housecall.protocol.suite.models import Model
from housecall.protocol.text import preview
from housecall.system.providers.client import ModelClient
from housecall.system.providers.failures import Cause

T = TypeVar("T")

_JUDGE = Role("judge", "grade this", "verdict")

# A judge starts its reason with this where the verdict depends on tool calls that it was not shown.
UNSEEN = "NOT VISIBLE"
_UNSEEN_AS_WRITTEN = re.compile(r'("reason"\s*:\s*")[\s*_\[(]*not[ _]visible[*_\])]*', re.IGNORECASE)


def judge_question(
    task: str, data: Fenced, outline: str, schema: Mapping[str, Any], read: Callable[[str], T]
) -> Question[T]:
    if data.gaps:
        task = f"{prompt_text('judging/gaps.txt').format(gaps=data.gaps, unseen=UNSEEN)}\n\n{task}"
    text = prompt_text("judging/question.txt").format(marker=data.marker, data=data.text, task=task, outline=outline)

    def read_with_gaps(reply: str) -> T:
        return read(_UNSEEN_AS_WRITTEN.sub(rf"\1{UNSEEN}", reply))

    return Question(_JUDGE, prompt_text("judging/system.txt"), text, schema, read_with_gaps if data.gaps else read)


def unless_unseen(grade: Grade, reasons: Iterable[str]) -> Grade | Ungraded:
    """Ungraded if one of the judge's reasons says that it could not see what it was asked about."""
    if unseen := next((reason for reason in reasons if reason.startswith(UNSEEN)), None):
        said = preview(unseen.removeprefix(UNSEEN).lstrip(":. "))
        return Ungraded(
            f"The judge could not see the tool calls ({said}). {HOW_TO_SHOW_CALLS}",
            judgment=grade.judgment,
            calls_unseen=True,
        )
    return grade


async def put_to_judge(question: Question[T], *, client: ModelClient, judge: Model) -> Answered[T] | Ungraded:
    asked = await ask(question, client=client, model=judge)
    if not isinstance(asked, GaveUp):
        return asked
    over_budget = asked.failure is not None and asked.failure.cause is Cause.BUDGET
    return Ungraded(asked.reason, asked.fatal, asked.record, over_budget=over_budget)


async def ask_judge(
    task: str, criteria: Mapping[str, str], shown: Evidence | Fenced, *, client: ModelClient, judge: Model
) -> Judgment | Ungraded:
    """`criteria` maps each key of the reply to what it stands for. The judgment has a verdict for each, in order."""
    keys = tuple(criteria)
    data = shown if isinstance(shown, Fenced) else fence(shown)
    question = judge_question(
        task, data, verdict_outline(keys), verdict_schema(keys), lambda reply: read_verdicts(reply, keys, data.text)
    )
    asked = await put_to_judge(question, client=client, judge=judge)
    if isinstance(asked, Ungraded):
        return asked
    asked.record.criteria = [
        CriterionVerdict(criterion=criterion, passed=verdict.passed, reason=verdict.reason)
        for criterion, verdict in zip(criteria.values(), asked.value, strict=True)
    ]
    return asked.record
