"""Confidence intervals."""

import math

Z_95 = 1.959963984540054


def wilson(rate: float, n: int) -> tuple[float, float]:
    """Wilson's 95% interval. `n` counts cases: the repeats of one case are not independent."""
    shrink = 1 + Z_95**2 / n
    centre = (rate + Z_95**2 / (2 * n)) / shrink
    half = Z_95 * math.sqrt(rate * (1 - rate) / n + Z_95**2 / (4 * n**2)) / shrink
    # At the ends the formula is exact on paper, and off by a rounding error in floats.
    return 0.0 if rate == 0 else centre - half, 1.0 if rate == 1 else centre + half
