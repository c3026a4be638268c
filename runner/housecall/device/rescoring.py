"""Grade a run's stored answers again. They are put into the new run's journal, so the agent is never called."""

import hashlib
import json
from collections.abc import AsyncIterator, Sequence
from typing import Any, Literal

from housecall.device.runs import result_pages
from housecall.device.server import Server
from housecall.engine.conversation import Breakdown, Conversed
from housecall.engine.journal import Entry, Journal
from housecall.errors import UsageError
from housecall.protocol.base import Envelope
from housecall.protocol.cases import Case
from housecall.protocol.models import Model
from housecall.protocol.results import TrialResult
from housecall.protocol.runs import Run
from housecall.protocol.suite import RunSpec
from housecall.protocol.targets import WithheldTarget
from housecall.protocol.text import map_text
from housecall.redaction import Redactor


class Rescoring(Envelope):
    """`answered_by` maps each case of the suite to the stored case that asked the same. A behavior keeps its ids."""

    run_id: str
    run: str
    target: str
    repeats: int
    answered_by: dict[str, str] = {}
    judge: str | None = None  # the stored run's, which wrote a behavior's cases unless another model did

    def spec_from(self, specs: Sequence[RunSpec]) -> RunSpec:
        spec = next((spec for spec in specs if spec.run == self.run), specs[0])
        changes: dict[str, Any] = {"run": self.run, "repeats": self.repeats, "side_effects": False}
        if spec.behavior:
            same_judge = spec.judge and spec.judge.name == self.judge
            writer = spec.behavior.model or (spec.judge if same_judge or not self.judge else Model(name=self.judge))
            changes["behavior"] = spec.behavior.model_copy(update={"regenerate": False, "model": writer})
        else:
            changes["cases"] = [case for case in spec.inline_cases if case.id in self.answered_by]
        return spec.model_copy(update=changes | {"target": WithheldTarget(label=self.target)})


async def match_cases(server: Server, run: Run, spec: RunSpec, redact: Redactor) -> Rescoring:
    """By what was asked, since a case's default id changes with its checks."""
    repeats = run.summary.trials // run.summary.cases
    rescoring = Rescoring(run_id=run.id, run=run.run, target=run.target, repeats=repeats, judge=run.judge)
    asked: dict[str, str | None] = {}
    async for result in _stored(server, run.id):
        whole = _digest(result.history, [turn.input for turn in result.transcript]) if _is_answered(result) else None
        asked[result.case_id] = asked.get(result.case_id) or whole
    by_question = {digest: case_id for case_id, digest in reversed(asked.items())}
    for case in spec.inline_cases:
        digest = _question(case, redact)
        if case.id in asked and (case.scenario or asked[case.id] in (digest, None)):
            rescoring.answered_by[case.id] = case.id
        elif digest in by_question:
            rescoring.answered_by[case.id] = by_question[digest]
    if not (spec.behavior or rescoring.answered_by):
        raise UsageError(f"Run {run.id} has no answer to any case of {spec.suite}. Name the suite that it ran.")
    return rescoring


async def fill_journal(journal: Journal, server: Server, rescoring: Rescoring) -> None:
    takers: dict[str, list[str]] = {}
    for case_id, stored_id in rescoring.answered_by.items():
        takers.setdefault(stored_id, []).append(case_id)
    async for result in _stored(server, rescoring.run_id):
        for case_id in takers.get(result.case_id, []) if takers else [result.case_id]:
            journal.write(Entry(case_id=case_id, repeat=result.repeat, conversed=_as_conversed(result)))


async def _stored(server: Server, run_id: str) -> AsyncIterator[TrialResult]:
    async for page in result_pages(server, run_id):
        for result in page:
            yield TrialResult.model_validate(result)


def _is_answered(result: TrialResult) -> bool:
    return bool(result.transcript and result.checks)


def _as_conversed(result: TrialResult) -> Conversed:
    # What the answers cost belongs to the run that paid for them.
    transcript = [turn.model_copy(update={"usage": None}) for turn in result.transcript]
    if _is_answered(result):
        return Conversed(transcript=transcript)
    outcome: Literal["error", "unscored"] = "error" if result.outcome == "error" else "unscored"
    breakdown = Breakdown(outcome=outcome, message=result.error or "No answer is stored.", input=result.input)
    return Conversed(transcript=transcript, breakdown=breakdown)


def _question(case: Case, redact: Redactor) -> str:
    return _digest(*map_text([[message.model_dump() for message in case.history], case.inputs], redact))


def _digest(history: Any, inputs: Any) -> str:
    return hashlib.sha256(json.dumps([history, inputs], sort_keys=True).encode()).hexdigest()
