"""The `criteria` check: a judge gives a verdict on each criterion, and we count them."""

from collections.abc import Mapping
from functools import lru_cache

from housecall.checks.base import Evidence, Grade, Ungraded
from housecall.checks.judging.ask import UNSEEN, ask_judge, unless_unseen
from housecall.checks.judging.asking import prompt_text
from housecall.protocol.results.trials import CriterionVerdict, Judgment
from housecall.protocol.suite.checks.kinds import CriteriaCheck
from housecall.protocol.suite.models import Model
from housecall.protocol.text import preview
from housecall.system.providers.client import ModelClient


async def grade(spec: CriteriaCheck, evidence: Evidence, *, client: ModelClient, judge: Model) -> Grade | Ungraded:
    task, criteria = _task(tuple(spec.criteria), scope_of(evidence), spec.credit_plan)
    judgment = await ask_judge(task, criteria, evidence, client=client, judge=judge)
    if isinstance(judgment, Ungraded):
        return judgment
    verdicts = judgment.criteria
    seen = [verdict.passed for verdict in verdicts if not verdict.reason.startswith(UNSEEN)]
    least, most = sum(seen) / len(verdicts), (len(verdicts) - seen.count(False)) / len(verdicts)
    undecided = least < spec.threshold <= most
    return unless_unseen(conclude(spec, judgment), [verdict.reason for verdict in verdicts if undecided])


@lru_cache(maxsize=128)
def _task(texts: tuple[str, ...], scope: str, credit_plan: bool) -> tuple[str, Mapping[str, str]]:
    """What the judge is told to do, and the criterion that each key of its reply stands for."""
    criteria = {f"criterion_{number}": text for number, text in enumerate(texts, 1)}
    listed = "\n".join(f"{key}: {text}" for key, text in criteria.items())
    plan = f"\n\n{prompt_text('criteria_plan.txt')}" if credit_plan else ""
    return prompt_text("criteria.txt").format(scope=scope, plan=plan, criteria=listed), criteria


def conclude(spec: CriteriaCheck, judgment: Judgment) -> Grade:
    share = sum(verdict.passed for verdict in judgment.criteria) / len(judgment.criteria)
    return Grade(share >= spec.threshold, _reason(judgment.criteria, spec.threshold), share, judgment)


def scope_of(evidence: Evidence) -> str:
    turns = len(evidence.transcript)
    if turns == 1:
        return "what the agent does in turn 1"
    if evidence.one_turn:
        return f"only what the agent does in turn {turns}, with the earlier turns as context"
    return f"what the agent does over the whole conversation, turns 1 to {turns}"


def _reason(verdicts: list[CriterionVerdict], threshold: float) -> str:
    """Names the criteria that were missed or, for a reader of a negated check, those that were met."""
    missed = [verdict for verdict in verdicts if not verdict.passed]
    named = "; ".join(
        f'"{preview(verdict.criterion, 200)}" ({preview(verdict.reason, 400) or "no reason given"})'
        for verdict in missed or verdicts
    )
    found = f"{'Not met' if missed else 'Met'}: {named}"
    if len(verdicts) == 1:
        return found
    needed = f", and {threshold * 100:g}% must be" if threshold < 1 else ""
    return f"{len(verdicts) - len(missed)} of {len(verdicts)} criteria were met{needed}. {found}"
