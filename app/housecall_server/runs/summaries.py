"""A run's summary: kept up to date while it runs, and computed from its stored trials when it ends."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Self

from sqlalchemy import Connection, case, func, select, update

from housecall.protocol.results import COST_DIGITS, CriteriaTotals, Summary, TrialResult, Usage, total_cost
from housecall.protocol.traces import TraceTotals
from housecall.stats.criteria import criteria_met
from housecall.stats.findings import behavior_flags, rate_of
from housecall.stats.panels import panel_flags
from housecall.stats.summary import CaseTally, summarize
from housecall_server.db.database import Record, chunks
from housecall_server.db.tables import trials

# In the order of CaseTally's counts.
_OUTCOMES = ("pass", "fail", "error", "unscored")
_MAX_TOKENS = 2**53 - 1

_TALLIES = select(
    trials.c.case_id,
    *(func.count(case((trials.c.outcome == outcome, 1))) for outcome in _OUTCOMES),
    func.coalesce(func.sum(trials.c.score), 0.0),
    func.count(case((trials.c.mark == "skipped", 1))),
).group_by(trials.c.case_id)


@dataclass
class RunningTally:
    """Enough to summarize an unfinished run without reading its trials.

    Cases with the same counts of outcomes and of skipped trials weigh the same in every mean, so `groups` maps those
    counts to the number of such cases and the sum of their scores. `usage` is by who spent it. `findings` has, for
    violations and over-refusals, the trials that had one and the trials that could have.
    """

    groups: dict[tuple[int, ...], tuple[int, float]]
    usage: dict[str, dict[str, Any]]
    findings: dict[str, list[int]]
    cached: int = 0
    criteria_met: int = 0
    criteria_judged: int = 0
    traces: dict[str, int] | None = None

    @classmethod
    def of(cls, run: Record) -> Self:
        groups, *others = run.tally or ([], {}, {})
        return cls({tuple(counts): (cases, score) for counts, cases, score in groups}, *others)

    def dump(self) -> list[Any]:
        groups = [(counts, cases, score) for counts, (cases, score) in self.groups.items()]
        return [groups, self.usage, self.findings, self.cached, self.criteria_met, self.criteria_judged, self.traces]

    def add(self, new: Iterable[TrialResult], earlier: Mapping[str, CaseTally]) -> None:
        """`earlier` has the tallies of these results' cases without them."""
        tallies = dict(earlier)
        for result in new:
            before = tallies.get(result.case_id, CaseTally())
            passed, failed, errors, unscored = (
                count + (outcome == result.outcome) for count, outcome in zip(before[:4], _OUTCOMES, strict=True)
            )
            score, skipped = before.score + (result.score or 0), before.skipped + result.skipped
            after = CaseTally(passed, failed, errors, unscored, score, skipped)
            tallies[result.case_id] = after
            if any(before):
                self._count(before, -1)
            self._count(after, 1)
            met, judged = criteria_met(result)
            self.criteria_met += met
            self.criteria_judged += judged
            self.cached += result.cached
            if result.trace:
                self.traces = TraceTotals(**self.traces or {}).including(result.trace).model_dump()
            self.spend("target", result.target_usage)
            self.spend("judge", result.judge_usage)
            self.spend("generator", result.generator_usage)
            for kind, found in (behavior_flags(result) | panel_flags(result)).items():
                had, could = self.findings.get(kind, (0, 0))
                self.findings[kind] = [had + bool(found), could + (found is not None)]

    def spend(self, spender: str, usage: Usage | None) -> None:
        if usage is None or usage.is_empty:
            return
        total = self.usage.setdefault(spender, {"cost_usd": 0.0})
        for name, amount in vars(usage).items():
            before = total.get(name, None if name == "cost_usd" else 0)
            # A cost that is unknown once stays unknown.
            total[name] = None if None in (before, amount) else min(round(before + amount, COST_DIGITS), _MAX_TOKENS)

    def _count(self, tally: CaseTally, sign: int) -> None:
        counts = (*tally[:4], tally.skipped)
        cases, score = self.groups.pop(counts, (0, 0.0))
        if cases + sign:
            self.groups[counts] = cases + sign, score + sign * tally.score


def case_tallies(db: Connection, run_pk: int, case_ids: Sequence[str]) -> dict[str, CaseTally]:
    return {
        row[0]: CaseTally._make(row[1:])
        for ids in chunks(case_ids)
        for row in db.execute(_TALLIES.where(trials.c.run_pk == run_pk, trials.c.case_id.in_(ids)))
    }


def current_summary(run: Record) -> Summary:
    if run.summary is not None:
        return Summary.model_validate(run.summary)
    groups = RunningTally.of(run).groups
    counted = {
        CaseTally._make([*counts, score / cases, skipped]): cases
        for (*counts, skipped), (cases, score) in groups.items()
    }
    return _summarize(run, Counter(counted))


def settle_trials(db: Connection, run: Record) -> Summary:
    """Turn every trial without a result into `unscored`, and give the run's final summary."""
    if run.plan_hash is None:
        return _summarize(run, Counter({CaseTally(unscored=run.repeats): run.case_count}))
    db.execute(update(trials).where(trials.c.run_pk == run.pk, trials.c.outcome.is_(None)).values(outcome="unscored"))
    return _summarize(
        run, Counter(CaseTally._make(row[1:]) for row in db.execute(_TALLIES.where(trials.c.run_pk == run.pk)))
    )


def _summarize(run: Record, tallies: Counter[CaseTally]) -> Summary:
    running = RunningTally.of(run)
    # summarize counts its tallies first, and takes a Counter's counts as they are.
    summary = summarize(tallies, cases=run.case_count, trials=run.case_count * run.repeats)
    spent = {f"{spender}_usage": Usage(**usage) for spender, usage in running.usage.items()}
    rates = {kind: rate_of(had, could, run.repeats) for kind, (had, could) in running.findings.items()}
    summary.cached = running.cached
    summary.traces = TraceTotals(**running.traces) if running.traces else None
    if running.criteria_judged:
        summary.criteria = CriteriaTotals(met=running.criteria_met, of=running.criteria_judged)
    return summary.model_copy(update=spent | rates | {"cost_usd": total_cost(*spent.values())})
