"""Where the marks of a pass-rate chart go. Coordinates are percentages of the plot, so it fits any width."""

import math
from collections.abc import Sequence
from datetime import datetime
from typing import NamedTuple

from housecall.protocol.results.runs import Run
from housecall_server.dashboard.suite_queries import target_of

# As many as the style sheet can tell apart, by colour.
_SHADES = 6
_MARGIN = 3
# Runs that were started together stand side by side, this far apart at most.
_DODGE = 2.0


class Point(NamedTuple):
    run: Run
    x: float
    y: float
    top: float
    bottom: float


class Series(NamedTuple):
    target: str
    shade: int
    points: list[Point]

    @property
    def line(self) -> str:
        return " ".join(f"{point.x},{point.y}" for point in self.points)

    @property
    def band(self) -> str:
        edge = [(point.x, point.top) for point in self.points] + [(p.x, p.bottom) for p in reversed(self.points)]
        return " ".join(f"{x},{y}" for x, y in edge)


class Trend(NamedTuple):
    """`levels` are the grid's heights with their rates, and `ends` the times of its first and last step."""

    series: list[Series]
    levels: list[tuple[float, float]]
    ends: list[datetime]


def shade_of(target: str, targets: Sequence[str]) -> int:
    return targets.index(target) % _SHADES


def draw_trend(runs: Sequence[Run], targets: Sequence[str]) -> Trend | None:
    """Of the completed runs, oldest first, one step for each eval session. A run of some cases only has no point."""
    rated = [
        (run, run.summary.pass_rate, *run.summary.interval)
        for run in runs
        if run.status == "completed" and not run.filtered and run.summary.pass_rate is not None and run.summary.interval
    ]
    if not rated:
        return None
    together: dict[str, list[Run]] = {}
    for run, *_ in rated:
        together.setdefault(run.session_id, []).append(run)
    step = (100 - 2 * _MARGIN) / max(len(together) - 1, 1)
    middles = [_MARGIN + index * step for index in range(len(together))] if len(together) > 1 else [50.0]
    xs = {
        run.id: round(middle + (place - (len(group) - 1) / 2) * min(_DODGE, min(step, 2 * _MARGIN) / len(group)), 2)
        for middle, group in zip(middles, together.values(), strict=True)
        for place, run in enumerate(group)
    }
    floor = min(math.floor(min(low for *_, low, _ in rated) * 5) / 5, 0.8)

    def height(rate: float) -> float:
        return round((1 - rate) / (1 - floor) * 100, 2)

    series = {target: Series(target, shade_of(target, targets), []) for target in targets}
    for run, rate, low, high in rated:
        series[target_of(run.run, run.target)].points.append(
            Point(run, xs[run.id], height(rate), height(high), height(low))
        )
    levels = [floor + (1 - floor) * quarter / 4 for quarter in range(5)]
    started = [group[0].created_at for group in together.values()]
    return Trend(
        [one for one in series.values() if one.points],
        [(height(rate), rate) for rate in levels],
        [started[0], started[-1]] if len(started) > 1 else started,
    )
