"""The JSON report as objects, with what a test asks of it."""

from housecall.protocol.results import runs
from housecall.protocol.results.trials import TrialResult


class Report(runs.Report):
    """It is true only if every gate passed, so `assert report` cannot pass by accident."""

    @property
    def passed(self) -> bool:
        """Whether every run completed and passed its gate: `housecall run` would exit with 0."""
        return self.exit_code == 0

    @property
    def results(self) -> list[TrialResult]:
        """The trials of all runs."""
        return [result for run in self.runs for result in run.results]

    def assert_passed(self) -> None:
        """Raise AssertionError with what went wrong, unless `passed`."""
        __tracebackhide__ = True  # pytest then shows the test's own line
        if not self.passed:
            raise AssertionError(f"The evaluation did not pass.\n\n{self}")

    def __bool__(self) -> bool:
        return self.passed

    def __str__(self) -> str:
        """As `housecall run` prints it."""
        from housecall.reports.terminal import run_report

        def text_of(run: runs.RunReport) -> str:
            # The trials that never ran only repeat the run's own error.
            shown = [each for each in run.results if each.outcome != "pass" and not each.skipped]
            shown = [each for each in shown if each.attempt is not None or not run.error]
            return "\n".join(line.plain for line in run_report(run, shown, verbose=False, command="housecall"))

        return "\n\n".join(map(text_of, self.runs))

    def __repr__(self) -> str:
        """Short, since a notebook and a failed assert both show it."""
        passed, trials = sum(run.summary.passed for run in self.runs), sum(run.summary.trials for run in self.runs)
        return f"<Report: exit code {self.exit_code}, {passed:,} of {trials:,} trials passed>"
