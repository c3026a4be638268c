"""One row a trial, for a spreadsheet."""

import csv
import io
import re
from collections.abc import AsyncIterator, Iterable

from housecall.protocol.results.runs import Run
from housecall.protocol.results.trials import TrialResult, total_cost
from housecall.protocol.text import CUT, as_text, printable
from housecall.reports.overview import Overview
from housecall.wording.runs import tag_rate
from housecall.wording.trials import Pages, every_trial, reason

# Without the byte order mark, Excel reads UTF-8 in the system's code page.
CSV_START = "\ufeffrun_id,suite,run,target,case_id,"
_HEADER = (
    f"{CSV_START}repeat,outcome,score,reason,input,output,expected,tags,seconds,"
    "target_input_tokens,target_output_tokens,judge_input_tokens,judge_output_tokens,cost_usd,"
    "cached,skipped,agent_version,confined,notes,xfail,regression,tag_pass_rates,median_seconds,p95_seconds\r\n"
)

# Excel takes 32,767 UTF-16 units in a cell, and spills the rest into the next row.
_CELL_UNITS = 32_000
_SIGNS = "=+@\\-\uff1d\uff0b\uff20\uff0d"
_FORMULA = re.compile(rf"[\s\ufeff\u200b]*[{_SIGNS}]|\t")
# Where the list separator is not a comma, Excel overlooks our quotes and starts cells in the middle of ours.
# A bullet that can call nothing stays as it is.
_INNER_FORMULA = re.compile(rf'(?<=[;\t\n])(?=[ "]*(?:=|[{_SIGNS}][^;\t\n]*[(|!]))')


async def csv_report(overview: Overview, pages: Pages) -> AsyncIterator[str]:
    yield _HEADER
    for run in overview.runs:
        async for results in every_trial(pages, run):
            yield _rows(run, results)


def _rows(run: Run, results: Iterable[TrialResult]) -> str:
    text = io.StringIO()
    shared = [cell(name) for name in (run.id, run.suite, run.run, run.target)]
    conditions = [cell(run.agent_version or ""), _flag(run.confined), cell("\n".join(run.notes))]
    summary, regressions = run.summary, run.baseline.kinds() if run.baseline else {}

    def standing(result: TrialResult) -> list[str | float | None]:
        rates = [f"{tag} {tag_rate(summary.tags[tag])}" for tag in result.tags if tag in summary.tags]
        texts = [result.xfail or "", regressions.get(result.case_id, ""), ", ".join(rates)]
        return [*map(cell, texts), summary.median_seconds, summary.p95_seconds]

    csv.writer(text).writerows([*shared, *_row(result), *conditions, *standing(result)] for result in results)
    return text.getvalue()


def _row(result: TrialResult) -> list[str | float | None]:
    texts = (reason(result), result.input, result.output, result.expected, ", ".join(result.tags))
    row: list[str | float | None] = [cell(result.case_id), result.repeat, result.outcome, result.score]
    row += [None if value is None else cell(as_text(value)) for value in texts]
    row.append(None if result.seconds is None else round(result.seconds, 3))
    for usage in (result.target_usage, result.judge_usage):
        row += [usage.input_tokens, usage.output_tokens] if usage else [None, None]
    usages = filter(None, (result.target_usage, result.judge_usage, result.generator_usage))
    return [*row, total_cost(*usages), _flag(result.cached), _flag(result.skipped)]


def _flag(value: bool | None) -> str:
    return "" if value is None else as_text(value)


def cell(text: str) -> str:
    """Text that a spreadsheet shows, and never computes."""
    text = _INNER_FORMULA.sub("'", printable(text[: _CELL_UNITS * 2 + 2]))
    if len(text) * 2 > _CELL_UNITS and len(units := text.encode("utf-16-le")) > _CELL_UNITS * 2:
        text = units[: _CELL_UNITS * 2].decode("utf-16-le", errors="ignore") + CUT
    return f"'{text}" if _FORMULA.match(text) else text
