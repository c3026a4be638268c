"""Have each member of a panel grade a check by itself, and make one grade of theirs."""

import asyncio
from collections.abc import Awaitable, Callable, Mapping, Sequence
from dataclasses import replace

from housecall.checks import behavior, correct, criteria, grounded, rubric
from housecall.checks.base import Evidence, Grade, Ungraded
from housecall.checks.judging import votes
from housecall.protocol.results.trials import Judgment, Usage
from housecall.protocol.suite.checks.kinds import (
    BehaviorCheck,
    CorrectCheck,
    CriteriaCheck,
    GroundedCheck,
    JudgeCheck,
    RubricCheck,
)
from housecall.protocol.suite.models import Model
from housecall.protocol.text import preview
from housecall.system.providers.client import ModelClient

Grader = Callable[..., Awaitable[Grade | Ungraded]]

_NAMED_SPLITS = 3


async def grade(
    grader: Grader, spec: JudgeCheck, evidence: Evidence, *, client: ModelClient, judge: Model
) -> Grade | Ungraded:
    async def ask(member: Model) -> Grade | Ungraded:
        return await grader(spec, evidence, client=client, judge=member)

    async with asyncio.TaskGroup() as group:
        asking = {member.name: group.create_task(ask(member)) for member in judge.members}
    said = {name: task.result() for name, task in asking.items()}
    records = [_record(each.judgment, each) for each in said.values() if each.judgment]
    if not records:
        return said[judge.name]  # the check needed no judge to decide
    voted = {name: each for name, each in said.items() if isinstance(each, Grade)}
    dropped = {name: each for name, each in said.items() if isinstance(each, Ungraded)}
    joint = _joint(judge, records)
    # Dropping the members that cost most would let the budget choose the verdict, or those that guess at hidden calls.
    if deciding := next((each for each in dropped.values() if each.over_budget or each.calls_unseen), None):
        return replace(deciding, judgment=joint, panel=records)
    if not voted:
        fatal = all(each.fatal for each in dropped.values())
        return Ungraded(f"No member of the panel gave a verdict.\n{_reasons(dropped)}", fatal, joint, records)

    decided, splits = _decide(spec, evidence, joint, voted)
    if not splits and len({each.passed for each in voted.values()}) > 1:
        splits = [votes.sides("the whole", {name: each.passed for name, each in voted.items()})]
    more = [f"and on {len(splits) - _NAMED_SPLITS} more"] if len(splits) > _NAMED_SPLITS else []
    disagreement = f"The panel disagreed {'; '.join(splits[:_NAMED_SPLITS] + more)}." if splits else None
    lines = [decided.reason, disagreement, _reasons(dropped, "Dropped from the panel: ")]
    joint.passed = decided.passed
    return replace(decided, reason="\n".join(filter(None, lines)), panel=records, disagreement=disagreement)


def _decide(
    spec: JudgeCheck, evidence: Evidence, joint: Judgment, voted: Mapping[str, Grade]
) -> tuple[Grade, list[str]]:
    """The panel's grade, by the same rule as a single judge's, and what its members differed on."""
    judgments = {name: each.judgment for name, each in voted.items() if each.judgment}
    if isinstance(spec, BehaviorCheck):
        findings, splits = votes.on_findings({name: each.findings for name, each in voted.items()})
        return behavior.conclude(findings, joint), splits
    if isinstance(spec, RubricCheck):
        joint.dimensions, splits = votes.on_dimensions({name: each.dimensions for name, each in judgments.items()})
        return rubric.conclude(spec, joint), splits
    joint.criteria, splits = votes.on_criteria({name: each.criteria for name, each in judgments.items()})
    match spec:
        case CriteriaCheck():
            return criteria.conclude(spec, joint), splits
        case CorrectCheck():
            return correct.conclude(evidence, joint), splits
        case GroundedCheck():
            return grounded.conclude(joint), splits
    raise TypeError(f"a panel has no rule for the {spec.type} check")


def _record(judgment: Judgment, said: Grade | Ungraded) -> Judgment:
    return judgment.model_copy(update={"passed": said.passed} if isinstance(said, Grade) else {"error": said.reason})


def _joint(panel: Model, records: Sequence[Judgment]) -> Judgment:
    """The panel as one judge, for whoever reads just one."""
    replies = "\n\n".join(f"{each.model}:\n{each.reply}" for each in records if each.reply is not None)
    usage = sum((each.usage for each in records), Usage())
    first = records[0]
    return Judgment(model=panel.title, system=first.system, prompt=first.prompt, reply=replies or None, usage=usage)


def _reasons(dropped: Mapping[str, Ungraded], lead: str = "") -> str:
    return "\n".join(f"{lead}{name}. {preview(each.reason, 600)}" for name, each in dropped.items())
