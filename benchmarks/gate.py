"""How often the default gate is wrong against a baseline, by seeded simulation. Exits with 1 if a goal is missed."""

import random
import sys
from collections import Counter, defaultdict
from collections.abc import Callable, Sequence
from statistics import mean

from housecall.protocol.results.comparison import CaseRecord
from housecall.protocol.results.trials import Outcome
from housecall.protocol.suite.spec import Gate
from housecall.stats.comparison import ComparedRun, against_baseline, next_tries
from housecall.stats.gate import decide
from housecall.stats.summary import CaseTally, summarize_all

RUNS = 1000
MIN_CAUGHT = 0.95
MAX_FALSE_ALARMS = 0.05
MAX_CALLS = 1.3

Chances = Callable[[random.Random, int], list[float]]


def a_fifth_flaky(dice: random.Random, cases: int) -> list[float]:
    """The flaky ones have any chance of passing. Of the others, 88% always pass, and the rest never do."""
    return [float(dice.random() < 0.88) for _ in range(cases - cases // 5)] + [dice.random() for _ in range(cases // 5)]


def all_flaky(dice: random.Random, cases: int) -> list[float]:
    return [dice.betavariate(2, 0.6) for _ in range(cases)]


def gated(
    dice: random.Random, before: Sequence[float], after: Sequence[float], repeats: int, earlier_runs: int
) -> tuple[bool, float]:
    """Whether the gate passed, and the agent's calls as a multiple of those without a baseline."""

    def run(chances: Sequence[float]) -> list[CaseRecord]:
        passes = (sum(dice.random() < chance for _ in range(repeats)) for chance in chances)
        return [CaseRecord(str(number), "", passed, repeats) for number, passed in enumerate(passes)]

    base, new, earlier = ComparedRun("main", run(before)), run(after), [run(before) for _ in range(earlier_runs)]
    summary = summarize_all(Counter(CaseTally(case.passed, repeats - case.passed) for case in new))
    tries: dict[str, dict[int, Outcome]] = defaultdict(dict)
    while True:
        compared = against_baseline(
            base, ComparedRun("new", new), lambda ids: [each[int(n)] for each in earlier for n in ids], tries, repeats
        )
        if not (wanted := next_tries(Gate(), summary, summary, compared, tries, repeats)):
            calls = 1 + sum(map(len, tries.values())) / summary.trials
            return decide(Gate(), "completed", summary, compared).passed, calls
        for case_id, repeat in wanted:
            tries[case_id][repeat] = "pass" if dice.random() < after[int(case_id)] else "fail"


def measure(chances: Chances, cases: int, repeats: int, earlier_runs: int, runs: int) -> tuple[float, float, float]:
    """The share of runs that catch one broken case; and for an unchanged agent, the share that fail, and its calls."""
    dice, caught, unchanged = random.Random(cases), [], []
    for _ in range(runs):
        before = chances(dice, cases)
        unchanged.append(gated(dice, before, before, repeats, earlier_runs))
        caught.append(not gated(dice, [1, *before[1:]], [0, *before[1:]], repeats, earlier_runs)[0])
    return mean(caught), mean(not passed for passed, _ in unchanged), mean(calls for _, calls in unchanged)


def main() -> None:
    print("| Flaky | Baseline | Cases | One broken case caught | Unchanged agent fails | Its calls |")
    print("|---|---|---|---|---|---|")
    missed = False
    for flaky, chances, baseline, repeats, earlier_runs in [
        ("a fifth", a_fifth_flaky, "one run", 1, 0),
        ("a fifth", a_fifth_flaky, "one run, 3 repeats", 3, 0),
        ("a fifth", a_fifth_flaky, "a branch with 10 runs", 1, 9),
        ("all", all_flaky, "one run", 1, 0),
    ]:
        for cases in (20, 50, 200):
            caught, alarms, calls = measure(chances, cases, repeats, earlier_runs, RUNS)
            print(f"| {flaky} | {baseline} | {cases} | {caught:.1%} | {alarms:.1%} | {calls:.2f} x |", flush=True)
            missed |= caught < MIN_CAUGHT or alarms > MAX_FALSE_ALARMS or calls > MAX_CALLS
    if missed:
        sys.exit(f"Missed a goal: {MIN_CAUGHT:.0%} caught, {MAX_FALSE_ALARMS:.0%} false alarms, {MAX_CALLS} x calls.")


if __name__ == "__main__":
    main()
