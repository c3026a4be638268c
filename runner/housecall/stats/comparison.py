"""Is the new run worse? Cases are paired by id and content, and the exact test decides."""

from collections import Counter
from collections.abc import Iterable
from fractions import Fraction
from typing import NamedTuple

from housecall.protocol.results.comparison import CONTENT_HASH_CHARS, CaseRecord, Comparison, Unmatched, Verdict
from housecall.stats import paired

# With a true drop in this many cases to be expected, and no other noise, six or more show four times in five.
_EXPECTED_CHANGES_FOR_POWER = 7.91


class Side(NamedTuple):
    name: str
    cases: Iterable[CaseRecord]
    judge: str | None = None
    cut_short: bool = False  # whether it skipped repeats


def pair_up(
    base: Iterable[CaseRecord], new: Iterable[CaseRecord]
) -> tuple[list[tuple[CaseRecord, CaseRecord]], Unmatched]:
    """The cases that both runs scored, in the new run's order, and all the others."""
    earlier, pairs, unmatched = {case.id: case for case in base}, [], Unmatched()
    for case in new:
        twin = earlier.pop(case.id, None)
        if twin is None:
            unmatched.only_new.append(case.id)
        elif twin.hash and case.hash and twin.hash[:CONTENT_HASH_CHARS] != case.hash[:CONTENT_HASH_CHARS]:
            unmatched.changed.append(case.id)
        elif not (twin.scored and case.scored):
            unmatched.unscored.append(case.id)
        else:
            pairs.append((twin, case))
    unmatched.only_base += earlier
    return pairs, unmatched


def compare(base: Side, new: Side) -> Comparison:
    pairs, unmatched = pair_up(base.cases, new.cases)
    lists = {
        "regressed": [now.id for was, now in pairs if now.passed * was.scored < was.passed * now.scored],
        "improved": [now.id for was, now in pairs if now.passed * was.scored > was.passed * now.scored],
    }
    comparison = Comparison(
        base=base.name,
        new=new.name,
        verdict="inconclusive",
        difference=None,
        p_value=None,
        shared=len(pairs),
        regressed=lists["regressed"],
        improved=lists["improved"],
        unmatched=unmatched,
        counts={name: len(ids) for name, ids in (lists | dict(unmatched)).items()},
        warnings=list(_doubts(base, new, pairs)),
    )
    return _tested(comparison, pairs) if pairs else comparison


def _tested(comparison: Comparison, pairs: list[tuple[CaseRecord, CaseRecord]]) -> Comparison:
    n, differences, base_sum = len(pairs), Counter[Fraction](), Fraction()
    kinds = Counter((was.passed, was.scored, now.passed, now.scored) for was, now in pairs)
    for (was_passed, was_scored, passed, scored), cases in kinds.items():
        differences[Fraction(passed, scored) - Fraction(was_passed, was_scored)] += cases
        base_sum += Fraction(was_passed, was_scored) * cases
    mean, variance = paired.mean_and_variance(differences)
    p, exact = paired.sign_flip(differences)
    verdict: Verdict = "inconclusive" if p >= paired.ALPHA else "better" if mean > 0 else "worse"
    once = all(was_scored == scored == 1 for _, was_scored, _, scored in kinds)
    # A run in which nothing changed has no variance, and still could not have shown just any change.
    detectable = max(paired.detectable_change(variance, n), min(_EXPECTED_CHANGES_FOR_POWER / n, 1))
    changes = len(comparison.regressed), len(comparison.improved)
    interval = paired.agresti_min(*changes, n) if once else paired.paired_t(differences)
    return comparison.model_copy(
        update={
            "verdict": verdict,
            "difference": float(mean),
            "interval": interval and paired.agreeing_with_test(interval, float(mean), p),
            "p_value": p,
            "exact": exact,
            "detectable": min(detectable, 1) if n >= paired.LEAST_CHANGED else None,
            "base_rate": float(base_sum / n),
            "new_rate": float(base_sum / n + mean),
        }
    )


def _doubts(base: Side, new: Side, pairs: list[tuple[CaseRecord, CaseRecord]]) -> Iterable[str]:
    if base.judge != new.judge:
        yield f"The judges differ ({base.judge or 'none'}, then {new.judge or 'none'}), so a change may be the judge's."
    if regraded := sum(bool(was.hash and now.hash and was.hash != now.hash) for was, now in pairs):
        yield f"The checks differ in {regraded:,} of the shared cases, so a change may be the checks'."
    if base.cut_short or new.cut_short:
        yield "A run skipped repeats after a failure, so its cases' pass rates rest on fewer trials."
    if any(not (was.hash and now.hash) for was, now in pairs):
        yield "A run did not record its cases' content, so they are paired by id alone."
