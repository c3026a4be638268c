"""Read an assert-ai run's artifacts into one result for each planned trial, and store them however the run ends."""

import asyncio
import hashlib
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from itertools import count, islice
from typing import Any, NamedTuple

from pydantic import Field
from sqlalchemy import Connection, select, update

from housecall.protocol.base import WireModel
from housecall.protocol.results.trials import CheckResult, Outcome, TrialResult, Usage
from housecall.protocol.text import clip
from housecall.protocol.wire.assert_ai import ASSERT_AI
from housecall.protocol.wire.callbacks import PlanCallback, PlannedCase
from housecall_server.core.blobs import Blobs, storage_failures
from housecall_server.core.db.database import Database, Record, blobs_of, chunks
from housecall_server.core.errors import Unavailable
from housecall_server.core.tables.runs import artifacts, attempts, runs
from housecall_server.runs.assert_ai import rows
from housecall_server.runs.assert_ai.rows import Conversation, NotJudged, count_in, read_checks, read_conversation
from housecall_server.runs.lease import IS_HELD, Lease, guard_of, renew_if_held
from housecall_server.runs.results.plan import insert_plan
from housecall_server.runs.results.storing import fill_trials
from housecall_server.runs.results.summaries import RunningTally
from housecall_server.runs.rows import add_notes, find_run, update_run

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
    """Parses one run's artifacts, which blocks. `interrupted` means that assert-ai was still working at the end."""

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


# How many results are serialized at once. One may be megabytes.
_STORED_AT_ONCE = 500
_UNREADABLE = "The server could not read the run's artifacts as it ended, so it has no results. The artifacts are kept."
_HELD_WITHOUT_RESULTS = select(*runs.c["pk", "team_id", "case_count"]).where(
    IS_HELD, runs.c.engine == ASSERT_AI, runs.c.plan_hash.is_(None)
)


async def read_before_complete(db: Database, blobs: Blobs, lease: Lease) -> ParsedRun | None:
    """Read the run's artifacts outside any transaction. Returns None for another engine's run, or a lost lease."""

    def find(db: Connection) -> tuple[Record | None, dict[str, str]]:
        run = db.execute(_HELD_WITHOUT_RESULTS, guard_of(lease)).first()
        return run, latest_files(db, run.pk)[1] if run else {}

    run, files = await db.read(find)
    if run is None:
        return None
    # Reading can be slow, so renew the lease first.
    await db.write(renew_if_held, lease)
    return await asyncio.to_thread(read_files, blobs, run, files)


def store_if_held(db: Connection, lease: Lease, parsed: ParsedRun) -> None:
    if (run := renew_if_held(db, lease)) and run.plan_hash is None:
        store_parsed(db, run, parsed, run.attempt)


def latest_files(db: Connection, run_pk: int) -> tuple[int, dict[str, str]]:
    """Return the last attempt that uploaded rows, or 0, and the hashes of its artifacts by name."""
    stored = db.execute(select(artifacts).where(artifacts.c.run_pk == run_pk)).all()
    # Another attempt generates different cases under the same ids, so rows of two attempts are never mixed.
    latest = max((row.attempt for row in stored if row.name.endswith(".jsonl")), default=0)
    return latest, {row.name: row.sha256 for row in stored if row.attempt == latest or not latest}


def read_files(blobs: Blobs, run: Record, files: Mapping[str, str], *, interrupted: bool = False) -> ParsedRun:
    """Parse the run's artifacts from the blob store. This blocks."""

    def open_artifact(name: str) -> Iterable[bytes] | None:
        return blobs.open(run.team_id, files[name])[1] if name in files else None

    with storage_failures():
        return Reader(open_artifact, run.case_count, interrupted=interrupted).read()


def store_parsed(db: Connection, run: Record, parsed: ParsedRun, attempt: int) -> None:
    """Store parsed artifacts as the plan and results. The run is locked, and has no plan yet."""
    insert_plan(db, run, PlanCallback(lease_token="", cases=parsed.cases, usage=parsed.writing_usage))
    add_notes(db, run, parsed.notes)
    for result, case in zip(parsed.results, parsed.cases, strict=True):
        result.attempt, result.case_hash = attempt, case.hash
    for batch in chunks(list(enumerate(parsed.results)), _STORED_AT_ONCE):
        fill_trials(db, find_run(db, run.team_id, run.id), dict(batch), attempt_results=len(parsed.results))
    # assert-ai counts its judge's tokens for the run, and not for each case.
    tally = RunningTally.of(find_run(db, run.team_id, run.id))
    tally.spend("judge", parsed.judge_usage)
    update_run(db, run.pk, tally=tally.dump())


def keep_results(db: Connection, run: Record) -> Record:
    """Store the results of a locked run that ends without `complete`, and return its updated row.

    The files are read under the lock, so that no upload can arrive between the reading and the end.
    """
    attempt, files = latest_files(db, run.pk)
    if not attempt:
        return run
    try:
        parsed = read_files(blobs_of(db), run, files, interrupted=True)
    except Unavailable:
        # A cancel stops the spending, so it must succeed even when the blob store is down.
        add_notes(db, run, [_UNREADABLE])
    else:
        store_parsed(db, run, parsed, attempt)
        its_own = update(attempts).where(attempts.c.run_pk == run.pk, attempts.c.attempt == attempt)
        db.execute(its_own.values(results=len(parsed.results)))
    return db.execute(select(runs).where(runs.c.pk == run.pk)).one()
