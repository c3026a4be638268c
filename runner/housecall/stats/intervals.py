"""Confidence intervals."""

import math
import random
from collections.abc import Sequence
from statistics import fmean, quantiles, stdev

Z_95 = 1.959963984540054

_RESAMPLES = 1000
# Past so many cases the bootstrap is slow, and gives what the normal approximation does.
_MAX_RESAMPLED = 2000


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
