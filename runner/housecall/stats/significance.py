"""Confidence intervals, and tests for the difference between two runs on the same cases."""

import math
import random
from collections import Counter
from collections.abc import Sequence
from fractions import Fraction
from statistics import NormalDist, fmean, quantiles, stdev
from typing import NamedTuple

Z_95 = 1.959963984540054

_RESAMPLES = 1000
# Past so many cases the bootstrap is slow, and gives what the normal approximation does.
_MAX_RESAMPLED = 2000

ALPHA = 0.05
# With fewer changed cases than this, no outcome is rare enough to be significant.
LEAST_CHANGED = 6

_MAX_EXACT_CASES = 1000
_ENUMERABLE_CASES = 16
# Bits moved by the exact count. More takes above a second.
_MAX_EXACT_WORK = 2 * 10**10
# (z for 5% two-sided + z for 80% power) squared
_POWER_FACTOR = 7.849


def wilson(rate: float, n: int) -> tuple[float, float]:
    """Wilson's 95% interval. `n` counts cases: the repeats of one case are not independent."""
    shrink = 1 + Z_95**2 / n
    centre = (rate + Z_95**2 / (2 * n)) / shrink
    half = Z_95 * math.sqrt(rate * (1 - rate) / n + Z_95**2 / (4 * n**2)) / shrink
    # At the ends the formula is exact on paper, and off by a rounding error in floats.
    return 0.0 if rate == 0 else centre - half, 1.0 if rate == 1 else centre + half


def student_95(freedom: int) -> float:
    """The 97.5th percentile of Student's t, by bisection on its distribution function."""
    if freedom > 1000:
        return Z_95 + (Z_95**3 + Z_95) / (4 * freedom)
    low, high = 0.0, math.pi / 2
    for _ in range(50):
        angle = (low + high) / 2
        low, high = (angle, high) if _student_mass(angle, freedom) < 0.95 else (low, angle)
    return math.sqrt(freedom) * math.tan(low)


def _student_mass(angle: float, freedom: int) -> float:
    """The probability within t = sqrt(freedom) * tan(angle) of zero, which is a finite series."""
    odd = freedom % 2
    term, series = math.cos(angle) ** odd, 0.0
    for power in range(odd, freedom - 1, 2):
        series += term
        term *= math.cos(angle) ** 2 * (power + 1) / (power + 2)
    return (angle + math.sin(angle) * series) * 2 / math.pi if odd else math.sin(angle) * series


def bootstrap_mean(values: Sequence[float]) -> tuple[float, float] | None:
    """A 95% percentile bootstrap, seeded so that it reads the same each time. None where it would be a point."""
    n = len(values)
    if len(set(values)) < 2:
        return None
    if n > _MAX_RESAMPLED:
        half = Z_95 * stdev(values) / math.sqrt(n)
        return max(fmean(values) - half, 0), min(fmean(values) + half, 1)
    dice, ordered = random.Random(7), sorted(values)
    cuts = quantiles((sum(dice.choices(ordered, k=n)) / n for _ in range(_RESAMPLES)), n=40, method="inclusive")
    return cuts[0], cuts[-1]


class PValue(NamedTuple):
    p: float
    exact: bool


def sign_flip(differences: Counter[Fraction]) -> PValue:
    """The two-sided test in which each case's difference could as well have had the other sign.

    With one repeat this is McNemar's exact test. `differences` counts the cases that have each.
    """
    changed = {difference: cases for difference, cases in differences.items() if difference and cases}
    unit = math.lcm(*(difference.denominator for difference in changed))
    steps = Counter[int]()
    for difference, cases in changed.items():
        steps[abs(int(difference * unit))] += cases
    observed = abs(int(sum(difference * cases for difference, cases in changed.items()) * unit))
    n, total = steps.total(), sum(step * cases for step, cases in steps.items())
    if not observed:
        return PValue(1.0, True)
    # A sum as far out as ours has flipped steps that add up to no more than this.
    most = (total - observed) // 2
    if n <= _ENUMERABLE_CASES:
        return PValue(min(1.0, 2 * _enumerated(steps, most) / 2**n), True)
    if n <= _MAX_EXACT_CASES and (most + 1) * (n + 1) * n <= _MAX_EXACT_WORK:
        return PValue(min(1.0, 2 * _counted(steps, most) / 2**n), True)
    spread = math.sqrt(sum(float(difference) ** 2 * cases for difference, cases in changed.items()))
    return PValue(2 * NormalDist().cdf(-float(Fraction(observed, unit)) / spread), False)


def _enumerated(steps: Counter[int], most: int) -> int:
    """How many subsets of the steps add up to at most `most`."""
    sums = [0]
    for step in steps.elements():
        sums += [so_far + step for so_far in sums if so_far + step <= most]
    return len(sums)


def _counted(steps: Counter[int], most: int) -> int:
    """As `_enumerated`, but by adding the low coefficients of the product of (1 + x^step), packed in one integer."""
    width = steps.total() + 1
    low = (1 << width * (most + 1)) - 1
    packed = 1
    for step in steps.elements():
        if step <= most:
            packed = (packed + (packed << step * width)) & low
    # Modulo 2^width - 1 every place is worth 1, so this adds the coefficients up.
    return packed % ((1 << width) - 1)


def agresti_min(regressed: int, improved: int, n: int) -> tuple[float, float]:
    """The 95% interval of the difference, for cases that were tried once."""
    b, c, total = regressed + 0.5, improved + 0.5, n + 2
    centre, half = (c - b) / total, Z_95 * math.sqrt(b + c - (b - c) ** 2 / total) / total
    return max(centre - half, -1), min(centre + half, 1)


def mean_and_variance(differences: Counter[Fraction]) -> tuple[Fraction, float]:
    n = differences.total()
    mean = sum((difference * cases for difference, cases in differences.items()), Fraction()) / n
    squares = sum(float(difference - mean) ** 2 * cases for difference, cases in differences.items())
    return mean, squares / (n - 1) if n > 1 else 0.0


def paired_t(differences: Counter[Fraction]) -> tuple[float, float] | None:
    """An approximate 95% interval, for cases with repeats. None where they all moved alike, as it would be a point."""
    n = differences.total()
    mean, variance = mean_and_variance(differences)
    if not variance:
        return None
    half = student_95(n - 1) * math.sqrt(variance / n)
    return max(float(mean) - half, -1), min(float(mean) + half, 1)


def agreeing_with_test(interval: tuple[float, float], difference: float, p: float) -> tuple[float, float]:
    """The interval, holding 0 exactly when the test is not significant.

    Where the approximation and the exact test disagree, the bound on the side of 0 is the one that `p` implies.
    """
    low, high = interval
    if (low <= 0 <= high) == (p >= ALPHA):
        return interval
    z = -NormalDist().inv_cdf(max(p, 1e-300) / 2)
    half = abs(difference) * Z_95 / z if z > 0 else math.inf
    return (low, min(difference + half, 1)) if difference < 0 else (max(difference - half, -1), high)


def detectable_change(variance: float, n: int) -> float:
    """The change that `n` cases show with 80% power, where their differences have this variance."""
    return math.sqrt(_POWER_FACTOR * variance / n)


def benjamini_hochberg(p_values: Sequence[float]) -> list[float]:
    """Each p-value adjusted for the false discovery rate among them all."""
    adjusted, lowest = [1.0] * len(p_values), 1.0
    ranked = sorted(range(len(p_values)), key=p_values.__getitem__)
    for rank, index in reversed(list(enumerate(ranked, 1))):
        adjusted[index] = lowest = min(lowest, p_values[index] * len(p_values) / rank)
    return adjusted
