"""Whether a run passes, and the exit code that follows."""

from collections.abc import Iterable, Iterator

from housecall.protocol.comparison import Comparison
from housecall.protocol.results import GateVerdict, Summary
from housecall.protocol.runs import Status
from housecall.protocol.suite import Gate
from housecall.stats.paired import LEAST_CHANGED

_NOT_COMPLETED = {
    "queued": "The run is waiting for a runner.",
    "running": "The run has not finished.",
    "failed": "The run failed before it finished.",
    "cancelled": "The run was cancelled.",
}


def decide(gate: Gate, status: Status, summary: Summary, baseline: Comparison | None = None) -> GateVerdict:
    if status != "completed":
        return GateVerdict(passed=False, conclusive=False, reasons=[_NOT_COMPLETED[status]])
    reasons = []
    if summary.pass_rate is None:
        reasons.append("No trial was scored.")
    if summary.ungraded > gate.max_unscored:
        trials = "1 trial is" if summary.ungraded == 1 else f"{summary.ungraded:,} trials are"
        reasons.append(f"{trials} unscored; max_unscored allows {gate.max_unscored:,}.")
    if baseline and not baseline.shared:
        reasons.append(f"The baseline {baseline.base} shares no scored case with this run.")
    elif baseline and gate.min_pass_rate is None and 2 * baseline.shared < summary.cases:
        # Nothing would gate the other cases, however they fared.
        reasons.append(
            f"The baseline {baseline.base} shares only {baseline.shared:,} of this run's {summary.cases:,} cases. "
            "Make a new baseline, or set min_pass_rate."
        )
    elif baseline and gate.min_pass_rate is None and gate.max_regressions is None and _too_few_to_fail(baseline):
        reasons.append(
            f"Most cases regressed against {baseline.base}, and fewer than {LEAST_CHANGED} can never show that it is "
            "more than chance. Add cases, or set max_regressions or min_pass_rate."
        )
    conclusive = not reasons
    reasons += _regressions(gate, baseline) if baseline else []
    minimum = float(baseline is None) if gate.min_pass_rate is None else gate.min_pass_rate
    if summary.pass_rate is not None and summary.pass_rate < minimum:
        rate, wanted = _told_apart(summary.pass_rate, minimum)
        reasons.append(f"The pass rate is {rate}; min_pass_rate asks for {wanted}.")
    elif summary.least_pass_rate is not None and summary.least_pass_rate < minimum:
        rate, wanted = _told_apart(summary.least_pass_rate, minimum)
        reasons.append(
            f"With the skipped repeats as failures the pass rate is {rate}; min_pass_rate asks for {wanted}. "
            "Run without --fail-fast to try them."
        )
    elif summary.errors and not (summary.passed or summary.failed):
        reasons.append("The agent answered no case: every scored trial is an error.")
    return GateVerdict(passed=not reasons, conclusive=conclusive, reasons=reasons)


def _too_few_to_fail(baseline: Comparison) -> bool:
    return baseline.shared < min(LEAST_CHANGED, 2 * baseline.counts["regressed"])


def _regressions(gate: Gate, baseline: Comparison) -> Iterator[str]:
    if baseline.verdict == "worse" and baseline.difference is not None and baseline.p_value is not None:
        figures = f"{points(baseline.difference)} points, {p_text(baseline.p_value)}"
        yield f"The run is worse than {baseline.base}: {figures}."
    regressed = baseline.counts["regressed"]
    if gate.max_regressions is not None and regressed > gate.max_regressions:
        cases = "1 case" if regressed == 1 else f"{regressed:,} cases"
        yield f"{cases} regressed against {baseline.base}; max_regressions allows {gate.max_regressions:,}."


def points(change: float) -> str:
    """A change of a rate, in percentage points and with its sign."""
    return ("-" if change < 0 else "+" if change else "") + percent(abs(change)).removesuffix("%")


def p_text(p: float) -> str:
    return "p < 0.001" if p < 0.001 else f"p = {p:.3f}"


def exit_code(verdicts: Iterable[GateVerdict]) -> int:
    """0 if all passed, 1 if a gate failed, and 3, which wins, if any run gave no verdict."""
    return max((0 if verdict.passed else 1 if verdict.conclusive else 3 for verdict in verdicts), default=3)


def percent(rate: float) -> str:
    """A rate with one decimal, or more where one would round it to all or nothing."""
    digits = next((d for d in range(1, 6) if 0 < round(rate * 100, d) < 100), 1)
    return _percent(rate, digits)


def _told_apart(first: float, second: float) -> tuple[str, str]:
    digits = next((d for d in range(1, 9) if _percent(first, d) != _percent(second, d)), 9)
    return _percent(first, digits), _percent(second, digits)


def _percent(rate: float, digits: int) -> str:
    return f"{rate * 100:.{digits}f}".rstrip("0").rstrip(".") + "%"
