"""The line that tells how far a run is."""

from housecall.cli.output import progress


def test_a_resumed_runs_counts_add_up(monkeypatch):
    lines = []
    monkeypatch.setattr(progress, "say", lines.append)
    monkeypatch.setattr(progress, "_PLAIN_LINE_SECONDS", 0)
    shown = progress.Progress()
    shown.began("Running", 3, 2)
    shown.finished("last", "pass")
    shown.ended()
    assert lines[-1].startswith("3/3 trials  2 already stored  1 pass")
