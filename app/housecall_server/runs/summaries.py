"""A run's summary: kept up to date while it runs, and computed from its stored trials when it ends."""

import math
from collections import Counter
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass
from operator import itemgetter
from typing import Any, Self

from sqlalchemy import Connection, bindparam, case, func, select, update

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

_TALLIES = (
    select(
        trials.c.case_id,
        *(func.count(case((trials.c.outcome == outcome, 1))) for outcome in _OUTCOMES),
        func.coalesce(func.sum(trials.c.score), 0.0),
        func.count(case((trials.c.mark == "skipped", 1))),
    )
    .where(trials.c.run_pk == bindparam("run"))
    .group_by(trials.c.case_id)
)
_TALLIES_OF = _TALLIES.where(trials.c.case_id.in_(bindparam("case_ids", expanding=True)))
_SETTLE = (
    update(trials).where(trials.c.run_pk == bindparam("run"), trials.c.outcome.is_(None)).values(outcome="unscored")
)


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

    def add(self, new: Collection[TrialResult], earlier: Mapping[str, CaseTally]) -> None:
        """`earlier` has the tallies of these results' cases without them."""
        self._count_outcomes(new, earlier)
        self.spend("target", *(result.target_usage for result in new))
        self.spend("judge", *(result.judge_usage for result in new))
        self.spend("generator", *(result.generator_usage for result in new))
        for result in new:
            met, judged = criteria_met(result)
            self.criteria_met += met
            self.criteria_judged += judged
            self.cached += result.cached
            if result.trace:
                self.traces = TraceTotals(**self.traces or {}).including(result.trace).model_dump()
            for kind, found in (behavior_flags(result) | panel_flags(result)).items():
                had, could = self.findings.get(kind, (0, 0))
                self.findings[kind] = [had + bool(found), could + (found is not None)]

    def spend(self, spender: str, *usages: Usage | None) -> None:
        if not (spent := [vars(usage) for usage in usages if usage is not None and not usage.is_empty]):
            return
        total = self.usage.setdefault(spender, {})
        for name in Usage.model_fields:
            amounts = [total.get(name, 0), *map(itemgetter(name), spent)]
            if name != "cost_usd":
                total[name] = min(sum(amounts), _MAX_TOKENS)
            else:
                # A cost that is unknown once stays unknown.
                total[name] = None if None in amounts else min(round(math.fsum(amounts), COST_DIGITS), _MAX_TOKENS)

    def _count_outcomes(self, new: Iterable[TrialResult], earlier: Mapping[str, CaseTally]) -> None:
        tallies = {case_id: list(tally) for case_id, tally in earlier.items()}
        for result in new:
            tally = tallies.setdefault(result.case_id, [0, 0, 0, 0, 0.0, 0])
            tally[_OUTCOMES.index(result.outcome)] += 1
            tally[-2] += result.score or 0
            tally[-1] += result.skipped
        for before, cases in Counter(filter(any, earlier.values())).items():
            self._count(before, -cases)
        for after, cases in Counter(map(tuple, tallies.values())).items():
            self._count(CaseTally._make(after), cases)

    def _count(self, tally: CaseTally, more: int) -> None:
        counts = (*tally[:4], tally.skipped)
        cases, score = self.groups.pop(counts, (0, 0.0))
        if cases + more:
            self.groups[counts] = cases + more, score + more * tally.score


def case_tallies(db: Connection, run_pk: int, case_ids: Sequence[str]) -> dict[str, CaseTally]:
    return {
        row[0]: CaseTally._make(row[1:])
        for ids in chunks(case_ids)
        for row in db.execute(_TALLIES_OF, {"run": run_pk, "case_ids": ids})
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
    db.execute(_SETTLE, {"run": run.pk})
    alike = Counter(row[1:] for row in db.execute(_TALLIES, {"run": run.pk}))
    return _summarize(run, Counter({CaseTally._make(tally): cases for tally, cases in alike.items()}))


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
