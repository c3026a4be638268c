"""What the report files say of one trial: its name, why it ended as it did, and a bounded preview."""

from collections.abc import Iterator
from typing import NamedTuple

from housecall.protocol.results.runs import Run
from housecall.protocol.results.trials import CheckResult, Summary, TrialResult
from housecall.protocol.text import as_text, clip, printable
from housecall.stats.summary import State, state_of
from housecall.wording.checks import (
    check_label,
    check_turn,
    deciding_checks,
    fault_kind,
    own_error,
    score_standing,
    score_sum,
)
from housecall.wording.runs import CACHED, CUT_RESULT, SKIPPED, count

_TURNS = 4
_TOOL_CALLS = 5
_CHECKS = 10
_QUOTES = 3
_LABEL_ORDER = ("failed", "ungraded", "uncounted", "advisory", "passed", "skipped")


class Line(NamedTuple):
    label: str
    text: str


def totals(summary: Summary) -> dict[State, int]:
    """The number of trials in each state, in the order in which reports show them."""
    bad: dict[State, int] = {"fail": summary.failed, "error": summary.errors, "unscored": summary.ungraded}
    return bad | {"pass": summary.passed, "skipped": summary.skipped}


def trial_name(run: Run, result: TrialResult) -> str:
    return result.case_id + (f" (repeat {result.repeat + 1})" if run.summary.trials > run.summary.cases else "")


def one_line(text: str, limit: int) -> str:
    return clip(" ".join(printable(clip(text, limit * 4)).split()), limit)


def reason(result: TrialResult) -> str:
    """Why the trial did not pass. Empty if it did."""
    if result.outcome == "pass":
        return ""
    if error := own_error(result):
        return error
    if state_of(result) == "skipped":
        return SKIPPED
    lines = [line.text for c in deciding_checks(result) for line in _check_lines(c, result) if line.label != "quote"]
    lines = [standing, *lines] if (standing := score_standing(result)) else lines
    if result.outcome == "fail" and not lines:
        # Under pass_score a trial can fail with no check failed, and the result may lack the pass_score.
        return f"Its score of {result.score:.3g} is below pass_score."
    return "\n".join(lines) or "No reason was recorded."


def ending(result: TrialResult) -> Line | None:
    """Why the trial was skipped or ended in an error. None if a check already says why."""
    if state_of(result) == "skipped":
        return Line("skipped", result.error or SKIPPED)
    return Line("error", error) if (error := own_error(result)) else None


def preview(result: TrialResult, chars: int) -> list[Line]:
    """The conversation's end and the checks, as printable text of at most `chars` characters each."""
    lines = [*_conversation(result), *_grading(result)]
    return [Line(label, clip(printable(text[: chars + 1]), chars).strip() or "(empty)") for label, text in lines]


def preview_text(result: TrialResult, chars: int) -> str:
    """The preview as plain text. A value's further lines are indented, so that they cannot pose as labels."""
    return "\n".join(f"{label:<10}" + f"\n{'':<10}".join(text.splitlines()) for label, text in preview(result, chars))


def _conversation(result: TrialResult) -> Iterator[Line]:
    turns = result.transcript[-_TURNS:]
    if earlier := len(result.transcript) - len(turns):
        yield Line("", f"({count(earlier, 'earlier turn')})")
    for turn in turns:
        yield Line("input", as_text(turn.input))
        if turn.context is not None:
            yield Line("context", "\n".join(map(as_text, turn.context)) or "(nothing retrieved)")
        yield from (Line("tool", call.describe()) for call in turn.tool_calls[:_TOOL_CALLS])
        if more := len(turn.tool_calls[_TOOL_CALLS:]):
            yield Line("", f"({count(more, 'more tool call')})")
        if turn.reasoning:
            yield Line("reasoning", turn.reasoning)
        yield Line("answer", as_text(turn.output))
    if result.input is not None and (result.output is None or not turns):
        yield Line("input", as_text(result.input))
    if result.output is not None and not turns:
        yield Line("answer", as_text(result.output))
    if result.expected is not None:
        yield Line("expected", as_text(result.expected))


def _grading(result: TrialResult) -> Iterator[Line]:
    if score := score_sum(result):
        yield Line("score", score)
    worst_first = sorted(result.checks, key=lambda check: _LABEL_ORDER.index(check_label(check, result)))
    lines = [line for check in worst_first for line in _check_lines(check, result)]
    yield from lines[:_CHECKS]
    if more := len(lines[_CHECKS:]):
        yield Line("", f"({count(more, 'more line')} of checks)")
    if last := ending(result):
        yield last
    if result.cut:
        yield Line("cut", CUT_RESULT)
    if result.xfail:
        yield Line("xfail", result.xfail)
    if result.cached:
        yield Line("cached", CACHED)


def _check_lines(check: CheckResult, result: TrialResult) -> Iterator[Line]:
    state = check_label(check, result)
    where = check_turn(check)
    violated = [finding for finding in check.findings if finding.violated]
    if not violated:
        yield Line(state, f"{check.name}{where}: {check.reason}" if check.reason else f"{check.name}{where}")
    for finding in violated:
        yield Line(state, f'{fault_kind(finding)} "{finding.name}"{where}: {finding.reason}')
        yield from (Line("quote", quote.text) for quote in finding.quotes[:_QUOTES])
