"""A run's trials in the HTML report, as many and as fully as there is room for."""

from housecall.protocol.results import TrialResult
from housecall.protocol.runs import Run
from housecall.protocol.text import clip, clip_start
from housecall.reports import wording
from housecall.reports.diffs import diff_blocks, diff_size
from housecall.reports.html_text import labelled, text
from housecall.reports.trials import Pages, first_trials, one_line, preview, reason, totals, trial_name
from housecall.stats.states import State, state_of

HEADINGS: dict[State, str] = {
    "pass": "Passed",
    "fail": "Failed",
    "error": "Errors",
    "unscored": "Unscored",
    "skipped": "Skipped",
}

_TRIALS_OF_EACH_STATE = 500
# The characters of each text of the preview, and of the diff and the log. A trial takes the first that fits its share.
_SIZES = ((2_000, 50_000), (2_000, 10_000), (1_000, 3_000), (300, 1_000))
_OPENED = 3


class TrialLists:
    """`anchors` has the id in the file of each trial that is shown, by its run, case and repeat."""

    def __init__(self, pages: Pages) -> None:
        self._pages = pages
        self.anchors: dict[tuple[str, str, int], str] = {}

    async def of(self, run: Run, room: int) -> list[str]:
        """The room is shared evenly among trials, and what one list leaves goes to the next."""
        wanted = {state: min(total, _TRIALS_OF_EACH_STATE) for state, total in totals(run.summary).items() if total}
        pieces: list[str] = []
        while wanted:
            state = next(iter(wanted))
            listed = await self._list(run, state, room * wanted[state] // sum(wanted.values()))
            pieces += listed
            room -= sum(map(len, listed))
            del wanted[state]
        return pieces

    async def _list(self, run: Run, state: State, room: int) -> list[str]:
        total, shown = totals(run.summary)[state], 0
        pieces = [f"<div>\n<h3>{HEADINGS[state]} ({total:,})</h3>\n"]
        async for result in first_trials(self._pages, run, state, _TRIALS_OF_EACH_STATE):
            anchor, opened = f"trial-{len(self.anchors)}", state not in ("pass", "skipped") and shown < _OPENED
            for sizes in _SIZES:
                piece = _trial(run, result, anchor, *sizes, opened=opened)
                if len(piece) <= room // (min(total, _TRIALS_OF_EACH_STATE) - shown):
                    break
            if (room := room - len(piece)) < 0:
                break
            shown += 1
            self.anchors[run.id, *result.key] = anchor
            pieces.append(piece)
        if shown < total:
            pieces.append(
                f'<p class="muted">{total - shown:,} more are left out. The JSON and CSV reports hold all.</p>\n'
            )
        return [*pieces, "</div>\n"]


def _trial(run: Run, result: TrialResult, anchor: str, chars: int, log_chars: int, *, opened: bool) -> str:
    name, state = text(trial_name(run, result)), state_of(result)
    took = "" if result.seconds is None else f'<span class="took">{wording.duration(result.seconds)}</span>'
    marks = '<span class="badge unscored">cached</span>' * result.cached
    marks += '<span class="badge unscored">xfail</span>' * bool(result.xfail)
    # A link to something inside the fold opens it, with no script.
    return (
        f"<details{' open' * opened}><summary>"
        f'<span class="badge {state}">{state}</span><b title="{name}">{name}</b>'
        f'<span class="why">{text(one_line(reason(result), 200))}</span>{marks}{took}</summary>\n'
        f"{labelled(preview(result, chars), anchor)}"
        f"{_diff(result.workspace.diff, log_chars) if result.workspace else ''}{_log(result, log_chars)}</details>\n"
    )


def _diff(diff: str, chars: int) -> str:
    blocks = "".join(f'<span class="{kind}">{text(lines)}</span>' for kind, lines in diff_blocks(clip(diff, chars)))
    return _fold(f"Diff: {diff_size(diff)}", blocks, len(diff) - chars) if diff else ""


def _log(result: TrialResult, chars: int) -> str:
    """Its end, which is where an agent breaks down."""
    log = result.workspace.log if result.workspace else "\n".join(turn.log for turn in result.transcript if turn.log)
    return _fold("Log", text(clip_start(log, chars)), len(log) - chars) if log else ""


def _fold(title: str, markup: str, left_out: int) -> str:
    rest = f'<p class="muted">The JSON report holds {wording.count(left_out, "more character")}.</p>' * (left_out > 0)
    return f'<details class="long"><summary>{title}</summary><pre tabindex="0">{markup}</pre>{rest}</details>\n'
