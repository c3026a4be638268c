"""Compare a run with its baseline case by case, and choose the regressed cases to try again."""

from collections.abc import Callable, Mapping, Sequence
from fractions import Fraction
from functools import lru_cache
from itertools import count, islice

from housecall.protocol.results.comparison import BaselineComparison, CaseRecord, NewCases, Regression
from housecall.protocol.results.trials import Outcome, Summary
from housecall.protocol.suite.spec import Gate
from housecall.stats.comparison import Side, compare
from housecall.stats.gate import decide

# The share of a suite that is taken to be flaky, each such case with any chance of passing.
_FLAKY_SHARE = 0.2
# About half of the flaky cases pass in a baseline, so an unchanged agent has a broken case in half this share of runs.
_RISK = 0.035
# However long a case has passed. Lower, and a bad minute of the agent's provider is taken for a fault in the agent.
_LEAST_FAILURES = 8

# By case, and then by repeat.
Tries = Mapping[str, Mapping[int, Outcome]]
# Gives these cases' records from each of the runs before the baseline.
History = Callable[[Sequence[str]], Sequence[CaseRecord]]


@lru_cache(1000)
def failures_needed(cases: int, passed: int, failed: int) -> int:
    """How often in a row a case with this past must fail before chance is no explanation, in a suite of this size."""
    chance, failures = 1.0, 0
    while failures < _LEAST_FAILURES or chance * cases * _FLAKY_SHARE > _RISK:
        # Laplace's rule of succession: the chance that a flaky case fails once more.
        chance *= (failed + failures + 1) / (passed + failed + failures + 2)
        failures += 1
    # However often it has failed, it passed in the baseline, and what is enough after one pass keeps the risk.
    return min(failures, 2 * failures_needed(cases, 1, 0)) if failed else failures


def against_baseline(base: Side, new: Side, history: History, tries: Tries, repeats: int) -> BaselineComparison:
    every = list(new.cases)
    known_to_fail = {case.id for case in every if case.xfail}
    now = {case.id: case for case in every if not case.xfail}
    # An outage is no evidence of how a case does, so it must not count as a failure that has since improved.
    was = {
        case.id: case._replace(scored=0) if case.errors == case.scored else case
        for case in base.cases
        if case.id not in known_to_fail
    }
    paired = compare(base._replace(cases=was.values()), new._replace(cases=now.values()))
    result = BaselineComparison(**dict(paired), removed=len(paired.unmatched.only_base))
    result.new_cases = _new_cases(was, now, set(paired.unmatched.changed), repeats if new.cut_short else 0)

    past = {case_id: [was[case_id]] for case_id in paired.regressed}
    for earlier in history(paired.regressed):
        if earlier.hash == was[earlier.id].hash:
            past[earlier.id].append(earlier)
    for case_id, records in past.items():
        case, passed = now[case_id], sum(record.passed for record in records)
        outcomes = [outcome for _, outcome in sorted(tries.get(case_id, {}).items())]
        failures = case.scored - case.passed + outcomes.count("fail") + outcomes.count("error")
        needed = failures_needed(len(every), passed, sum(record.scored for record in records) - passed)
        is_flaky = case.passed or "pass" in outcomes
        kind = result.flaky if is_flaky else result.broken if failures >= needed else result.unconfirmed
        kind.append(Regression(case_id=case_id, failures=failures, needed=needed, tries=outcomes))
    result.counts |= {name: len(getattr(result, name)) for name in ("broken", "flaky", "unconfirmed")}
    result.counts["not_passed"] = len(result.new_cases.not_passed)
    return result


def _new_cases(
    was: Mapping[str, CaseRecord], now: Mapping[str, CaseRecord], changed: set[str], repeats: int
) -> NewCases:
    """With `repeats`, a case that has failed is rated as if its skipped repeats had failed too."""
    cases, not_passed = [], []
    for case in now.values():
        twin = was.get(case.id)
        if twin is None or not twin.scored or twin.xfail or case.id in changed:
            has_failed = case.passed < case.scored
        elif twin.hash and case.hash and twin.hash != case.hash:
            # Only its checks differ. If it passed before, a failure is a regression, and is tried again.
            has_failed = case.passed < case.scored and not twin.passed
        else:
            continue
        cases += [case] * bool(case.scored)
        not_passed += [case] * has_failed
    passes = len(cases) - len(not_passed) + sum(Fraction(case.passed, repeats or case.scored) for case in not_passed)
    rate = float(passes / len(cases)) if cases else None
    return NewCases(cases=len(cases), pass_rate=rate, not_passed=[case.id for case in not_passed])


# Every regressed case gets so many tries at once with the others, since most flaky ones pass by then.
_FIRST_TRIES = 2
# An unscored try is no evidence. After so many, the case stays unconfirmed.
_MOST_UNSCORED = 3
# Then one case is tried for so many of the suite's. Lower wastes calls where many are broken; higher adds rounds.
_CASES_FOR_EACH_AT_ONCE = 50
_MOST_AT_ONCE = 10_000


def next_tries(
    gate: Gate, summary: Summary, counted: Summary, baseline: BaselineComparison, tries: Tries, repeats: int
) -> list[tuple[str, int]]:
    """Each is a case and a repeat. None are left once every regression is settled, or the gate is sure to fail."""
    given_up = [each for each in baseline.unconfirmed if each.tries.count("unscored") >= _MOST_UNSCORED]
    at_best = baseline.model_copy(update={"unconfirmed": given_up})
    if not decide(gate, "completed", summary, at_best, counted).passed:
        return []
    undecided = [each for each in baseline.unconfirmed if each not in given_up]
    enough_to_fail = (gate.max_regressions or 0) + 1 - len(baseline.broken) - len(given_up)
    at_once = max(enough_to_fail, summary.cases // _CASES_FOR_EACH_AT_ONCE)
    wanted: list[tuple[str, int]] = []
    for each in [each for each in undecided if len(each.tries) < _FIRST_TRIES] or undecided[:at_once]:
        # Growing batches take few rounds for a broken case, and waste few calls on a flaky one.
        batch = min(each.needed - each.failures, max(1, len(each.tries) // 2))
        unused = (repeat for repeat in count(repeats) if repeat not in tries.get(each.case_id, ()))
        wanted += [(each.case_id, repeat) for repeat in islice(unused, batch)]
    return wanted[:_MOST_AT_ONCE]
