"""What repeats say of a case: whether it is flaky, and how likely k tries are to pass once, or every time."""

from collections import Counter
from math import comb

from housecall.protocol.results import AtK, Reliability

_KS = (1, 2, 3, 5, 10, 20, 50, 100)


def reliability(cases: Counter[tuple[int, int]], repeats: int, cut_short: int = 0) -> Reliability:
    """`cases` counts those with each (passed, scored). One with fewer than k scored trials is left out at that k."""
    flaky = sum(n for (passed, scored), n in cases.items() if 0 < passed < scored)
    if cut_short:
        # The cases that went on to k trials are those that kept passing, so a mean over them would flatter.
        return Reliability(flaky=flaky, at=[], cut_short=cut_short)
    at = []
    for k in sorted({k for k in (*_KS, repeats) if k <= min(repeats, _KS[-1])}):
        enough = {(passed, scored): n for (passed, scored), n in cases.items() if scored >= k}
        if total := sum(enough.values()):
            never = sum(n * (comb(scored - passed, k) / comb(scored, k)) for (passed, scored), n in enough.items())
            always = sum(n * (comb(passed, k) / comb(scored, k)) for (passed, scored), n in enough.items())
            at.append(AtK(k=k, cases=total, pass_at_k=1 - never / total, pass_hat_k=always / total))
    return Reliability(flaky=flaky, at=at)
