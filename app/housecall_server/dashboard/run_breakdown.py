"""A run's rates by tag, check and category, and its latency. This reads every preview, so it has its own view."""

import json
from collections import Counter, defaultdict
from functools import lru_cache
from itertools import groupby
from typing import NamedTuple

from sqlalchemy import Connection, select

from housecall.protocol.results.trials import Rate, Summary
from housecall.stats.summary import CaseTally, percentile, rate_of, summarize_all
from housecall_server.db.database import Record
from housecall_server.db.preview_tables import previews
from housecall_server.db.tables import trials
from housecall_server.runs.previews import Facet

_CATEGORY = "category:"
_MAX_GROUPS = 100
_OUTCOMES = ("pass", "fail", "error", "unscored")


class Graded(NamedTuple):
    """How the trials did on one check or category, with the counts that a bar takes."""

    kind: str
    name: str
    passed: int
    failed: int
    unscored: int
    trials: int
    held: Rate
    broken: Rate
    errors: int = 0


class Breakdown(NamedTuple):
    """Each list has its worst first. `left_out` counts the groups past the limit of a list."""

    tags: list[tuple[str, Summary]]
    categories: list[tuple[str, Summary]]
    checks: list[Graded]
    findings: list[Graded]
    latency: dict[str, float]
    left_out: int


def break_down(db: Connection, run: Record) -> Breakdown:
    stored = select(trials.c.case_id, trials.c.outcome, previews.c.facets, trials.c.seconds).join(
        previews, (previews.c.run_pk == trials.c.run_pk) & (previews.c.position == trials.c.position)
    )
    rows = db.execute(
        stored.where(trials.c.run_pk == run.pk).order_by(trials.c.position).execution_options(yield_per=2000)
    )
    parse = lru_cache(1000)(lambda text: [Facet(*facet) for facet in json.loads(text)])
    by_tag: defaultdict[str, Counter[CaseTally]] = defaultdict(Counter)
    verdicts: Counter[Facet] = Counter()
    seconds: list[float] = []
    # A case's repeats are neighbours in the plan.
    for _, repeats in groupby(rows, key=lambda row: row[0]):
        of_case: defaultdict[str, list[str]] = defaultdict(list)
        for _, outcome, facets, took in repeats:
            seconds += [] if took is None else [took]
            for facet in parse(facets):
                if facet.kind == "tag":
                    of_case[facet.name].append(outcome)
                else:
                    verdicts[facet] += 1
        for tag, outcomes in of_case.items():
            by_tag[tag][CaseTally._make([*map(outcomes.count, _OUTCOMES), 0, 0])] += 1

    rated = sorted(
        ((tag, summarize_all(cases)) for tag, cases in by_tag.items()), key=lambda one: _worst(one[1].pass_rate, one[0])
    )
    graded = [_graded(verdicts, facet, run.repeats) for facet in {facet._replace(ok=None) for facet in verdicts}]
    graded.sort(key=lambda one: _worst(one.held.rate, one.name))
    tags = [one for one in rated if not one[0].startswith(_CATEGORY)]
    categories = [one for one in rated if one[0].startswith(_CATEGORY)]
    checks = [one for one in graded if one.kind == "check"]
    findings = [one for one in graded if one.kind != "check"]
    left_out = sum(max(len(groups) - _MAX_GROUPS, 0) for groups in (tags, categories, checks, findings))
    most = slice(_MAX_GROUPS)
    return Breakdown(tags[most], categories[most], checks[most], findings[most], _latency(sorted(seconds)), left_out)


def _graded(verdicts: Counter[Facet], facet: Facet, repeats: int) -> Graded:
    passed, failed, unscored = (verdicts[facet._replace(ok=ok)] for ok in (True, False, None))
    held, broken = (rate_of(count, passed + failed, repeats) for count in (passed, failed))
    return Graded(facet.kind, facet.name, passed, failed, unscored, passed + failed + unscored, held, broken)


def _worst(rate: float | None, name: str) -> tuple[float, str]:
    return -1 if rate is None else rate, name


def _latency(seconds: list[float]) -> dict[str, float]:
    shares = {"Median": 0.5, "95th percentile": 0.95, "Slowest": 1} if seconds else {}
    return {name: percentile(seconds, share) for name, share in shares.items()}
