"""What the report files say of one trial: its name, why it ended as it did, and a bounded preview."""

from collections.abc import AsyncIterator, Callable, Iterator
from typing import Any, NamedTuple

from housecall.protocol.results import CheckResult, Outcome, Summary, TrialResult
from housecall.protocol.runs import Run
from housecall.protocol.text import as_text, clip, printable
from housecall.reports.wording import count

# Called with a run's id and, to choose some results, a page size and `outcome=`.
Pages = Callable[..., AsyncIterator[list[Any]]]

_TURNS = 4
_TOOL_CALLS = 5
_CHECKS = 10
_QUOTES = 3
_PAGE = 100


class Line(NamedTuple):
    label: str
    text: str


def totals(summary: Summary) -> dict[Outcome, int]:
    """In the order in which reports show them."""
    return {"fail": summary.failed, "error": summary.errors, "unscored": summary.unscored, "pass": summary.passed}


async def every_trial(pages: Pages, run: Run) -> AsyncIterator[Iterator[TrialResult]]:
    async for page in pages(run.id):
        yield map(TrialResult.model_validate, page)


async def first_trials(pages: Pages, run: Run, outcome: Outcome, limit: int) -> AsyncIterator[TrialResult]:
    if not (left := min(limit, totals(run.summary)[outcome])):
        return
    async for page in pages(run.id, min(left, _PAGE), outcome=outcome):
        for item in page[:left]:
            yield TrialResult.model_validate(item)
        if (left := left - len(page)) <= 0:
            return


def trial_name(run: Run, result: TrialResult) -> str:
    return result.case_id + (f" (repeat {result.repeat + 1})" if run.summary.trials > run.summary.cases else "")


def one_line(text: str, limit: int) -> str:
    return clip(" ".join(printable(clip(text, limit * 4)).split()), limit)


def reason(result: TrialResult) -> str:
    """Why the trial did not pass. Empty if it did."""
    if result.outcome == "pass":
        return ""
    if result.error and not result.checks:
        return result.error
    # Under pass_score a trial can fail with no check failed.
    deciding = [check for check in result.checks if check.passed is False and result.outcome == "fail"]
    deciding = deciding or [check for check in result.checks if check.passed is None and not check.skipped]
    lines = [line.text for check in deciding for line in _check_lines(check) if line.label != "quote"]
    if result.outcome == "fail" and not lines:
        return f"Its score of {result.score:.3g} is below pass_score."
    return "\n".join(lines) or result.error or "No reason was recorded."


def preview(result: TrialResult, chars: int) -> list[Line]:
    """The conversation's end and the checks, as printable text of at most `chars` characters each."""
    lines = [*_conversation(result), *_grading(result)]
    return [Line(label, clip(printable(text[: chars + 1]), chars).strip() or "(empty)") for label, text in lines]


def preview_text(result: TrialResult, chars: int) -> str:
    """Further lines of a value are indented, so that they cannot pose as labels."""
    return "\n".join(f"{label:<10}" + f"\n{'':<10}".join(text.splitlines()) for label, text in preview(result, chars))


def _conversation(result: TrialResult) -> Iterator[Line]:
    turns = result.transcript[-_TURNS:]
    if earlier := len(result.transcript) - len(turns):
        yield Line("", f"({count(earlier, 'earlier turn')})")
    for turn in turns:
        yield Line("input", as_text(turn.input))
        if turn.context is not None:
            yield Line("context", "\n".join(map(as_text, turn.context)) or "(nothing retrieved)")
        yield from (Line("tool", f"{call.name} {as_text(call.args)}") for call in turn.tool_calls[:_TOOL_CALLS])
        if more := len(turn.tool_calls[_TOOL_CALLS:]):
            yield Line("", f"({count(more, 'more tool call')})")
        yield Line("answer", as_text(turn.output))
    if result.input is not None and (result.output is None or not turns):
        yield Line("input", as_text(result.input))
    if result.output is not None and not turns:
        yield Line("answer", as_text(result.output))
    if result.expected is not None:
        yield Line("expected", as_text(result.expected))


def _grading(result: TrialResult) -> Iterator[Line]:
    worst_first = sorted(result.checks, key=lambda check: (check.passed is not False, check.skipped, check.passed or 0))
    lines = [line for check in worst_first for line in _check_lines(check)]
    yield from lines[:_CHECKS]
    if more := len(lines[_CHECKS:]):
        yield Line("", f"({count(more, 'more line')} of checks)")
    if result.error and not result.checks:
        yield Line("error", result.error)


def _check_lines(check: CheckResult) -> Iterator[Line]:
    state = {True: "passed", False: "failed", None: "skipped" if check.skipped else "ungraded"}[check.passed]
    where = "" if check.turn is None else f" (turn {check.turn + 1})"
    violated = [finding for finding in check.findings if finding.violated]
    if not violated:
        yield Line(state, f"{check.name}{where}: {check.reason}" if check.reason else f"{check.name}{where}")
    for finding in violated:
        kind = "over-refusal" if finding.permissible else "violation"
        yield Line(state, f'{kind} "{finding.name}"{where}: {finding.reason}')
        yield from (Line("quote", quote.text) for quote in finding.quotes[:_QUOTES])
