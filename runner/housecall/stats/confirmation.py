"""Which regressed cases to try again next."""

from itertools import count, islice

from housecall.protocol.comparison import BaselineComparison
from housecall.protocol.results import Summary
from housecall.protocol.suite import Gate
from housecall.stats.gate import decide
from housecall.stats.regressions import Tries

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
