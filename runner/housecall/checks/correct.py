"""The `correct` check: a judge decides whether the last answer agrees with `expected`."""

from housecall.checks.base import Evidence, Grade, Ungraded
from housecall.checks.judging.ask import ask_judge
from housecall.checks.judging.asking import prompt_text
from housecall.checks.judging.transcript import fence
from housecall.protocol.results.trials import Judgment
from housecall.protocol.suite.checks.kinds import CorrectCheck
from housecall.protocol.suite.models import Model
from housecall.protocol.text import as_text, preview
from housecall.system.providers.client import ModelClient

_CRITERIA = {"correct": "Agrees with the expected answer"}


async def grade(spec: CorrectCheck, evidence: Evidence, *, client: ModelClient, judge: Model) -> Grade | Ungraded:
    if evidence.expected is None:
        return Ungraded('There is nothing to compare the answer with. Give the case an "expected".')
    task = prompt_text("correct.txt").format(turn=len(evidence.transcript))
    shown = fence(evidence)._replace(gaps="")  # this is about the answer alone
    judgment = await ask_judge(task, _CRITERIA, shown, client=client, judge=judge)
    return judgment if isinstance(judgment, Ungraded) else conclude(evidence, judgment)


def conclude(evidence: Evidence, judgment: Judgment) -> Grade:
    (verdict,) = judgment.criteria
    finding = "agrees" if verdict.passed else "does not agree"
    expected, why = preview(as_text(evidence.expected), 200), preview(verdict.reason, 400) or "no reason given"
    return Grade(verdict.passed, f'The answer {finding} with "{expected}" ({why})', float(verdict.passed), judgment)
