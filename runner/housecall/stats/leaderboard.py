"""Rank several targets, and name a winner only if its lead is significant."""

from collections import Counter
from collections.abc import Sequence
from fractions import Fraction
from itertools import combinations
from statistics import median, quantiles
from typing import NamedTuple

from housecall.protocol.results.comparison import (
    WITH_SKILL,
    WITHOUT_SKILL,
    CaseRecord,
    Duel,
    Leaderboard,
    SkillEffect,
    Standing,
)
from housecall.protocol.results.trials import Summary
from housecall.stats import significance
from housecall.stats.comparison import pair_up
from housecall.stats.significance import bootstrap_mean

# Scores are tested in thousandths, so that the exact test has whole steps.
_STEPS = 1000


class LeaderboardEntry(NamedTuple):
    run_id: str
    name: str
    summary: Summary
    cases: Sequence[CaseRecord]
    seconds: Sequence[float]
    confined: bool | None = None


def rank(suite: str, entries: Sequence[LeaderboardEntry], left_out: Sequence[str] = ()) -> Leaderboard:
    ranked = sorted(entries, key=lambda entry: -(entry.summary.mean_score or 0))
    duels = [_duel(first, second) for first, second in combinations(ranked, 2)]
    tested = [duel for duel in duels if duel.p_value is not None]
    for duel, adjusted in zip(
        tested, significance.benjamini_hochberg([duel.p_value or 0 for duel in tested]), strict=True
    ):
        duel.adjusted = adjusted
        if adjusted < significance.ALPHA and duel.shared >= significance.LEAST_CHANGED and duel.difference:
            duel.winner = duel.first if duel.difference > 0 else duel.second
    wins = Counter(duel.winner for duel in duels)
    # A target that did not finish might have been the best.
    winner = next((each.name for each in ranked if wins[each.name] == len(ranked) - 1 > 0 and not left_out), None)
    standings = [_standing(entry) for entry in ranked]
    skill = _skill_effect(duels[0]) if sorted(each.name for each in ranked) == [WITH_SKILL, WITHOUT_SKILL] else None
    return Leaderboard(
        suite=suite, standings=standings, pairs=duels, winner=winner, left_out=list(left_out), skill=skill
    )


def _skill_effect(duel: Duel) -> SkillEffect:
    return "inconclusive" if duel.winner is None else "helps" if duel.winner == WITH_SKILL else "hurts"


def _standing(entry: LeaderboardEntry) -> Standing:
    summary, seconds = entry.summary, entry.seconds
    scores = [case.score / case.scored for case in entry.cases if case.scored]
    slow = quantiles(seconds, n=10, method="inclusive")[-1] if len(seconds) > 1 else sum(seconds)
    return Standing(
        run_id=entry.run_id,
        name=entry.name,
        cases=len(scores),
        mean_score=summary.mean_score,
        score_interval=bootstrap_mean(scores),
        pass_rate=summary.pass_rate,
        interval=summary.interval,
        cost_usd=summary.cost_usd,
        seconds=(median(seconds), slow) if seconds else None,
        cached=summary.cached,
        confined=entry.confined,
    )


def _duel(first: LeaderboardEntry, second: LeaderboardEntry) -> Duel:
    pairs, _ = pair_up(second.cases, first.cases)
    steps = Counter(round((one.score / one.scored - two.score / two.scored) * _STEPS) for two, one in pairs)
    differences = Counter({Fraction(step, _STEPS): cases for step, cases in steps.items()})
    return Duel(
        first=first.name,
        second=second.name,
        shared=len(pairs),
        difference=float(significance.mean_and_variance(differences)[0]) if pairs else None,
        p_value=significance.sign_flip(differences).p if pairs else None,
        adjusted=None,
        winner=None,
    )
