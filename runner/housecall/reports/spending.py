"""The phrases in which reports state what a run cost, and how far its panel of judges agreed."""

from housecall.protocol.money import dollars
from housecall.protocol.results import Summary
from housecall.reports.wording import count, spenders


def cost(summary: Summary) -> str:
    """Empty when nothing was counted."""
    parts = {who: usage.cost_usd for who, usage in spenders(summary).items() if not usage.is_empty}
    if not parts:
        return ""
    if all(usd is None for usd in parts.values()):
        return f"unknown, for lack of a price for the {' and the '.join(parts)}"
    apart = ", ".join(f"{who} {_amount(usd)}" for who, usd in parts.items())
    unreported = "" if "target" in parts else "; the agent reported none of its own"
    return f"{_amount(summary.cost_usd)} ({apart}{unreported})"


def disagreement(summary: Summary) -> str:
    """Empty unless two members of a panel gave a verdict on some trial."""
    rate = summary.disagreements
    return f"disagreed on {rate.count:,} of {count(rate.of, 'judged trial')}" if rate else ""


def _amount(usd: float | None) -> str:
    return "unknown" if usd is None else dollars(usd)
