"""A comparison and a leaderboard on the terminal."""

from collections.abc import Iterator

from rich.text import Text

from housecall.cli.output.listings import table
from housecall.protocol.results.comparison import Comparison, Leaderboard
from housecall.reports.terminal import comparison_fields, plain
from housecall.wording import comparisons as phrases

_STYLES = {"better": "green", "worse": "red", "inconclusive": "yellow"}


def comparison_report(comparison: Comparison, *, verbose: bool) -> Iterator[Text]:
    verdict = (phrases.headline(comparison).upper(), f"bold {_STYLES[comparison.verdict]}")
    yield Text.assemble(verdict, " ", plain(f"{comparison.new} against {comparison.base}", "bold"))
    yield from comparison_fields(comparison, most=None if verbose else 50)


def leaderboard_report(board: Leaderboard) -> Iterator[Text]:
    yield plain(f"Leaderboard of {board.suite}, with 95% intervals", "bold")
    yield from table(
        [heading.upper() for heading in phrases.LEADERBOARD_HEADINGS], list(phrases.leaderboard_rows(board))
    )
    yield from map(plain, phrases.leaderboard_findings(board))
