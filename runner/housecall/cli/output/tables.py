"""Lists on the terminal, as aligned columns."""

from collections.abc import Iterator, Sequence
from datetime import datetime

from rich.cells import cell_len
from rich.text import Text

from housecall.protocol.results.runs import Attempt, Run
from housecall.protocol.suite.spec import DEFAULT_RUN_NAME
from housecall.protocol.text import clip
from housecall.reports.terminal import VERDICT_STYLES, plain
from housecall.stats.gate import percent
from housecall.wording import runs as wording


def table(headings: Sequence[str], rows: Sequence[Sequence[str | Text]]) -> Iterator[Text]:
    """One line a row, never wrapped or squeezed, so that ids stay whole and the list can be searched."""
    lines = [[Text(heading, "dim") for heading in headings]]
    lines += [[plain(" ".join(cell.split())) if isinstance(cell, str) else cell for cell in row] for row in rows]
    widths = [max(cell_len(line[column].plain) for line in lines) for column in range(len(headings))]
    for line in lines:
        padded = (cell + " " * (width - cell_len(cell.plain)) for cell, width in zip(line, widths, strict=True))
        text = Text("  ").join(padded)
        text.rstrip()
        yield text


def local_time(moment: datetime | None) -> str:
    return moment.astimezone().strftime("%Y-%m-%d %H:%M") if moment else "-"


def run_table(runs: Sequence[Run]) -> Iterator[Text]:
    def row(run: Run) -> list[str | Text]:
        summary, word = run.summary, wording.verdict(run)
        return [
            run.id,
            local_time(run.created_at),
            "interrupted" if run.local and "interrupted" in (run.waiting or "") else run.status,
            Text(word, VERDICT_STYLES[word]) if word in VERDICT_STYLES else "-",
            "-" if summary.pass_rate is None else percent(summary.pass_rate),
            f"{summary.trials - summary.pending:,}/{summary.trials:,}" if summary.pending else f"{summary.trials:,}",
            clip(run.suite, 40),
            clip(_target(run), 80) + " (not confined)" * (run.confined is False),
        ]

    headings = ["RUN", "CREATED", "STATUS", "GATE", "PASS RATE", "TRIALS", "SUITE", "TARGET"]
    return table(headings, [row(run) for run in runs])


def _target(run: Run) -> str:
    """With the run's name, which is all that tells two runs of one target apart."""
    return run.target if run.run in (DEFAULT_RUN_NAME, run.target) else f"{run.run} ({run.target})"


def attempt_table(attempts: Sequence[Attempt]) -> Iterator[Text]:
    def row(attempt: Attempt) -> list[str | Text]:
        ended = attempt.ended_at and wording.duration((attempt.ended_at - attempt.started_at).total_seconds())
        facts = [str(attempt.attempt), attempt.device or attempt.runner_id, local_time(attempt.started_at)]
        return [
            *facts,
            ended or "-",
            f"{attempt.results:,}",
            attempt.ending or "running",
            clip(attempt.reason or "", 120),
        ]

    return table(["ATTEMPT", "RUNNER", "STARTED", "TOOK", "RESULTS", "ENDING", "WHY"], [row(each) for each in attempts])
