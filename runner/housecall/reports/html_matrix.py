"""The matrix of targets by cases in the HTML report. Each cell leads to its trial."""

from collections.abc import Mapping

from housecall.protocol.runs import Run
from housecall.protocol.suite import DEFAULT_RUN_NAME
from housecall.protocol.text import clip
from housecall.reports import wording
from housecall.reports.html_text import text
from housecall.reports.matrix import Cell, Matrix
from housecall.stats.gate import percent

Anchors = Mapping[tuple[str, str, int], str]


def matrix_section(matrix: Matrix, anchors: Anchors) -> str:
    """Empty where no run has a result."""
    if not matrix.rows:
        return ""
    rows = "".join(
        f'<tr><th scope="row"><bdi>{text(case_id)}</bdi></th>'
        f"{''.join(_cell(run, case_id, cells.get(run.id), anchors) for run in matrix.runs)}</tr>\n"
        for case_id, cells in matrix.rows.items()
    )
    notes = ["Each cell gives the time, turns and tool calls."]
    if any(run.summary.trials > run.summary.cases for run in matrix.runs):
        notes.append("It shows the worst of its repeats, and how many passed.")
    if matrix.cut:
        notes.append(f"These are the first {len(matrix.rows):,} cases. The JSON and CSV reports hold all.")
    return (
        f"<section>\n<h2>Matrix of <bdi>{text(matrix.runs[0].suite)}</bdi></h2>\n"
        f'<div class="wide" tabindex="0"><table class="matrix">\n'
        f'<thead><tr><th scope="col">Case</th>{"".join(map(_heading, matrix.runs))}</tr></thead>\n'
        f'<tbody>\n{rows}</tbody></table></div>\n<p class="muted">{" ".join(notes)}</p></section>\n'
    )


def _heading(run: Run) -> str:
    name, rate = run.target if run.run == DEFAULT_RUN_NAME else run.run, run.summary.pass_rate
    facts = ["nothing scored" if rate is None else f"{percent(rate)} passed", run.agent_version]
    under = " · ".join(filter(None, [*facts, "not confined" if run.confined is False else None]))
    return f'<th scope="col"><bdi>{text(clip(name, 120))}</bdi><small>{text(clip(under, 120))}</small></th>'


def _cell(run: Run, case_id: str, cell: Cell | None, anchors: Anchors) -> str:
    if cell is None:
        return f'<td class="absent">{"No result yet" if run.summary.pending else "Not in the matrix"}</td>'
    worst = cell.worst
    effort = [] if worst.seconds is None else [wording.duration(worst.seconds)]
    effort += [wording.count(n, noun) for n, noun in ((worst.turns, "turn"), (worst.tool_calls, "call")) if n]
    marks = [f"{cell.passed:,}/{cell.tried:,}"] if run.summary.trials > run.summary.cases else []
    marks += ["cached"] if worst.cached else []
    shown = f"<b>{worst.state}</b> {' · '.join(marks)}<small>{' · '.join(effort)}</small>"
    anchor = anchors.get((run.id, case_id, worst.repeat))
    inside = f'<a href="#{anchor}">{shown}</a>' if anchor else f"<div>{shown}</div>"
    return f'<td class="{worst.state}">{inside}</td>'
