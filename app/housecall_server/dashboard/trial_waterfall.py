"""A trial's trace as the rows of a waterfall."""

from collections import defaultdict
from typing import NamedTuple

from housecall.protocol.results.traces import LogLine, Span, TraceRecord

# In percent, so that an instant can be seen.
_NARROWEST_BAR = 0.4
_DEEPEST_INDENT = 8


class Row(NamedTuple):
    """`left` and `width` are in percent of the trace's time."""

    span: Span
    depth: int
    left: float
    width: float
    logs: list[LogLine]


class Waterfall(NamedTuple):
    seconds: float
    rows: list[Row]
    other_logs: list[LogLine]


def waterfall_of(trace: TraceRecord) -> Waterfall:
    """Each span once, under its parent if that came, whatever a runner sent."""
    spans = {span.id: span for span in sorted(trace.spans, key=lambda span: span.start)}
    seconds = max((span.start + span.seconds for span in spans.values()), default=0)
    children: dict[str | None, list[Span]] = defaultdict(list)
    for span in spans.values():
        children[span.parent if span.parent in spans else None].append(span)
    logs: dict[str | None, list[LogLine]] = defaultdict(list)
    for log in trace.logs:
        logs[log.span if log.span in spans else None].append(log)
    rows: dict[str, Row] = {}
    # After the top spans come those whose parents form a circle.
    pending = [(span, 0) for span in reversed([*children[None], *spans.values()])]
    while pending:
        span, depth = pending.pop()
        if span.id not in rows:
            width = max(100 * span.seconds / (seconds or 1), _NARROWEST_BAR)
            left = min(100 * span.start / (seconds or 1), 100 - width)
            rows[span.id] = Row(span, min(depth, _DEEPEST_INDENT), round(left, 2), round(width, 2), logs[span.id])
            pending += [(child, depth + 1) for child in reversed(children[span.id])]
    return Waterfall(seconds, list(rows.values()), logs[None])
