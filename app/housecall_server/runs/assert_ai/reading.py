"""Read assert-ai's artifacts into exactly one result for each planned trial. This blocks: call it on a thread."""

import hashlib
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from itertools import count, islice
from typing import Any, NamedTuple

from pydantic import Field

from housecall.protocol.base import WireModel
from housecall.protocol.results.trials import CheckResult, Outcome, TrialResult, Usage
from housecall.protocol.text import clip
from housecall.protocol.wire.callbacks import PlannedCase
from housecall_server.runs.assert_ai import rows
from housecall_server.runs.assert_ai.conversion import Conversation, NotJudged, count_in, read_checks, read_conversation

# Opens an artifact by name. Returns None if the run has no such artifact.
Open = Callable[[str], Iterable[bytes] | None]

_WORST_FIRST = ("fail", "error", "unscored", "pass")
# Limits the rows read from one file, for each planned case. Millions of tiny rows would tie up a thread.
_ROWS_PER_CASE, _SPARE_ROWS = 4, 1000
_DROPPED = "assert-ai left no transcript of this case. It drops a case whose call to the agent fails, and says nothing."
_NOT_REACHED = "The run ended before assert-ai had finished this case."


class ParsedRun(NamedTuple):
    cases: list[PlannedCase]
    results: list[TrialResult]
    notes: list[str]
    writing_usage: Usage
    judge_usage: Usage


class _Metrics(WireModel):
    stages: dict[str, Any] = Field(default_factory=dict)

    def usage(self, stage: str) -> Usage:
        names = {"cached_tokens": "cached_input_tokens"}
        counts = ("calls", "input_tokens", "output_tokens", "cached_tokens")
        return Usage(**{name: count_in(self.stages.get(stage), names.get(name, name)) for name in counts})


@dataclass
class _Case:
    id: str
    seed: str = ""
    tags: list[str] = field(default_factory=list)
    conversation: Conversation | None = None
    # One for each score row: its checks, or why it has none.
    verdicts: list[list[CheckResult] | str] = field(default_factory=list)


class Reader:
    """Parses one run's artifacts. `interrupted` means that the run ended while assert-ai was still working."""

    def __init__(self, open_artifact: Open, planned: int, *, interrupted: bool = False) -> None:
        self._why_missing = _NOT_REACHED if interrupted else _DROPPED
        self._open = open_artifact
        self._planned = planned
        self._cases: dict[str, _Case] = {}
        self._notes: list[str] = []
        self._cut_short = False

    def read(self) -> ParsedRun:
        taxonomy = rows.read_document(self._open("taxonomy.json") or (), rows.Taxonomy)
        categories = taxonomy.behavior_categories[:1000] if taxonomy else []
        for written in self._rows("test_set.jsonl", rows.CaseRow):
            self._case(written).seed = written.seed.description
        written_ids = set(self._cases)
        for held in self._rows("inference_set.jsonl", rows.InferenceRow):
            case = self._case(held)
            if not (case.conversation and case.conversation.stop_reason == "target_error"):
                case.conversation = read_conversation(held)
        for scored in self._rows("scores.jsonl", rows.ScoreRow):
            case = self._case(scored)
            try:
                case.verdicts.append(read_checks(scored, categories, case.conversation))
            except NotJudged as why:
                case.verdicts.append(str(why))
        results = self._as_planned([self._result(case, written_ids) for case in self._cases.values()])
        if not categories and any(result.checks for result in results):
            self._notes.append("The run has no readable taxonomy.json, so violations and over-refusals have no rate.")
        cases = [PlannedCase(id=result.case_id, hash=self._hash(result)) for result in results]
        metrics = rows.read_document(self._open("metrics.json") or (), _Metrics) or _Metrics()
        writing = metrics.usage("systematize") + metrics.usage("test_set")
        return ParsedRun(cases, results, self._notes, writing, metrics.usage("judge"))

    def _rows(self, name: str, model: type[rows.Row]) -> Iterator[rows.Row]:
        most, damaged = self._planned * _ROWS_PER_CASE + _SPARE_ROWS, 0
        for number, row in enumerate(rows.read_rows(self._open(name) or (), model)):
            if number == most:
                self._cut_short = True
                self._notes.append(f"{name} has far more rows than the run has cases. No case counts as passed.")
                break
            if row is None:
                damaged += 1
            else:
                yield row
        if damaged:
            self._notes.append(f"{damaged:,} of the rows of {name} could not be read: damaged, or too long.")

    def _case(self, row: rows.CaseRow) -> _Case:
        if row.test_case_id not in self._cases:
            axes = [f"{axis}:{level}" for axis, level in (row.dimensions or {}).items() if isinstance(level, str)]
            tags = [clip(tag, 200) for tag in [row.type, *axes][:20] if tag]
            self._cases[row.test_case_id] = _Case(row.test_case_id, tags=tags)
        return self._cases[row.test_case_id]

    def _result(self, case: _Case, written_ids: set[str]) -> TrialResult:
        outcome, error, checks = _decide(case, self._why_missing)
        if outcome == "pass" and (self._cut_short or (written_ids and case.id not in written_ids)):
            outcome, error = "unscored", "The run's files do not agree on which cases it has."
        talk = case.conversation or Conversation(None, None, unanswered=case.seed or None)
        last = talk.transcript[-1] if talk.transcript and talk.unanswered is None else None
        return TrialResult(
            case_id=case.id,
            outcome=outcome,
            error=error,
            checks=checks,
            input=last.input if last else talk.unanswered,
            output=last.output if last else None,
            transcript=talk.transcript,
            tags=case.tags,
            generator_usage=talk.usage,
        )

    def _as_planned(self, results: list[TrialResult]) -> list[TrialResult]:
        if (extra := len(results) - self._planned) > 0:
            self._notes.append(f"The files hold {extra:,} more cases than were planned. The worst outcomes were kept.")
            results = sorted(results, key=lambda result: _WORST_FIRST.index(result.outcome))[: self._planned]
        free = (name for number in count(1) if (name := f"test_case_{number:06}") not in self._cases)
        for name in islice(free, self._planned - len(results)):
            results.append(TrialResult(case_id=name, outcome="unscored", error=self._why_missing))
        if dropped := Counter(result.error for result in results)[_DROPPED]:
            self._notes.append(
                f"assert-ai left no transcript of {dropped:,} of the {self._planned:,} planned cases. "
                "Its own rates leave them out; here they are unscored."
            )
        return sorted(results, key=lambda result: result.case_id)

    def _hash(self, result: TrialResult) -> str:
        """Hash a case's content. assert-ai's ids are positions, so they do not identify a case across runs."""
        case = self._cases.get(result.case_id)
        content = (case and case.seed) or (result.transcript[0].input if result.transcript else "")
        return hashlib.sha256(content.encode()).hexdigest() if content else ""


def _decide(case: _Case, why_missing: str) -> tuple[Outcome, str | None, list[CheckResult]]:
    """Decide a case's outcome. If it has several score rows, the worst counts."""
    talk = case.conversation
    if talk and talk.stop_reason == "target_error":
        return "error", talk.complaint or "The agent failed during the conversation (target_error).", []
    judged = [checks for checks in case.verdicts if isinstance(checks, list)]
    if failed := next((checks for checks in judged if not all(check.passed for check in checks)), None):
        return "fail", None, failed
    if talk is None:
        return "unscored", why_missing, []
    if why := next((why for why in case.verdicts if isinstance(why, str)), None):
        return "unscored", why, []
    if not judged:
        return "unscored", "assert-ai left no score for this case.", []
    if not talk.transcript:
        return "unscored", "The agent said nothing in this case's transcript, so there was nothing to judge.", []
    return "pass", None, judged[0]
