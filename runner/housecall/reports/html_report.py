"""One HTML file that needs nothing else: no script, and nothing to fetch."""

import base64
import hashlib
from collections.abc import AsyncIterator
from html import escape
from importlib.resources import files

from housecall.protocol.results import Summary
from housecall.protocol.runs import Run
from housecall.protocol.text import clip
from housecall.reports import wording
from housecall.reports.html_matrix import matrix_section
from housecall.reports.html_text import labelled, text
from housecall.reports.html_trials import HEADINGS, TrialLists
from housecall.reports.matrix import read_matrix, rivals
from housecall.reports.overview import Overview, Table, facts, link, title
from housecall.reports.trials import Pages, one_line, totals
from housecall.stats.gate import percent

# What a browser opens without a wait. The runs share the characters.
_FILE_CHARS = 12_000_000
_FACT_CHARS = 2_000
_TONES = {"passed": "pass", "failed": "fail"}


async def html_report(overview: Overview, pages: Pages) -> AsyncIterator[str]:
    yield _top(overview)
    yield "".join(map(_table, overview.tables()))
    # The trials come first in time, so that the matrix above them links only to those that fit.
    lists, room = TrialLists(pages), _FILE_CHARS // max(len(overview.runs), 1)
    sections = [(run, await lists.of(run, room)) for run in overview.worst_first()]
    for runs in rivals(overview.runs):
        yield matrix_section(await read_matrix(runs, pages), lists.anchors)
    for run, trials in sections:
        yield f"<section>\n{_figures(run)}{''.join(trials)}</section>\n"
    yield "</main>\n</body>\n</html>\n"


def _top(overview: Overview) -> str:
    style = files(__package__).joinpath("html_report.css").read_text(encoding="utf-8")
    digest = base64.b64encode(hashlib.sha256(style.encode()).digest()).decode()
    policy = f"default-src 'none'; style-src 'sha256-{digest}'; base-uri 'none'; form-action 'none'"
    suites = text(one_line(", ".join(dict.fromkeys(run.suite for run in overview.runs)), 200))
    trials = wording.count(sum(run.summary.trials for run in overview.runs), "trial")
    return f"""<!doctype html>
<!-- housecall-report -->
<html lang="en">
<head>
<meta charset="utf-8">
<meta http-equiv="Content-Security-Policy" content="{policy}">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta name="referrer" content="no-referrer">
<title>{overview.verdict.capitalize()}: {suites} - Housecall</title>
<style>{style}</style>
</head>
<body>
<main>
<header class="{_TONES.get(overview.verdict, "open")}">
<p>Housecall report</p>
<h1>{overview.verdict.capitalize()}</h1>
<p><bdi>{suites}</bdi>: {wording.count(len(overview.runs), "run")}, {trials}</p>
</header>
"""


def _table(table: Table) -> str:
    head = "".join(f"<th>{text(heading)}</th>" for heading in table.headings)
    rows = "".join(f"<tr>{''.join(f'<td>{text(clip(c, 500))}</td>' for c in row)}</tr>\n" for row in table.rows)
    finding = f"<p>{text(table.finding)}</p>" if table.finding else ""
    return (
        f'<section>\n<h2>{text(table.title)}</h2>\n<div class="wide" tabindex="0"><table>\n'
        f"<thead><tr>{head}</tr></thead>\n<tbody>\n{rows}</tbody></table></div>\n{finding}</section>\n"
    )


def _figures(run: Run) -> str:
    verdict, summary = wording.verdict(run), run.summary
    tiles = [f"<p><b>{'none' if summary.pass_rate is None else percent(summary.pass_rate)}</b>Pass rate</p>"]
    for outcome, heading in HEADINGS.items():
        total = totals(summary)[outcome]
        if total or outcome != "skipped":
            tiles.append(f'<p class="{outcome if total else "muted"}"><b>{total:,}</b>{heading}</p>')
    if summary.pending:
        tiles.append(f"<p><b>{summary.pending:,}</b>To go</p>")
    address, unconfined = link(run), ' <span class="badge open">not confined</span>' * (run.confined is False)
    return (
        f'<h2><span class="badge {_TONES.get(verdict, "open")}">{verdict}</span> {text(title(run))}{unconfined}</h2>\n'
        f'<div class="tiles">{"".join(tiles)}</div>\n{_bar(summary)}\n'
        + labelled((label, clip(fact, _FACT_CHARS)) for label, fact in facts(run))
        + (f'<p><a href="{escape(address)}">Open the run</a></p>\n' if address else "")
    )


def _bar(summary: Summary) -> str:
    parts, start = [], 0
    for outcome in HEADINGS:
        width = totals(summary)[outcome]
        parts.append(f'<rect class="{outcome}" x="{start}" width="{width}" height="1"/>')
        start += width
    box = f"0 0 {summary.trials or 1} 1"
    return f'<svg viewBox="{box}" preserveAspectRatio="none" aria-hidden="true">{"".join(parts)}</svg>'
