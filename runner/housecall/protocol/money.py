"""An amount of money in words."""

import math


def dollars(usd: float) -> str:
    """In cents, or with three significant digits where cents would hide it."""
    if usd <= 0:
        return "$0"
    digits = max(2, 2 - math.floor(math.log10(usd)))
    whole, _, fraction = f"{usd:,.{digits}f}".partition(".")
    return f"${whole}.{fraction.rstrip('0').ljust(2, '0')}"
