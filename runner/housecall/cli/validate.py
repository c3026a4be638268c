"""`housecall validate`."""

import json
from pathlib import Path
from typing import Annotated

from typer import Argument

from housecall.cli import options


def validate(
    path: Annotated[Path, Argument(help="A suite file.", show_default=False)],
    target: options.Target = None,
    judge: options.Judge = None,
    as_json: options.Json = False,
    project: options.Project = None,
) -> None:
    """Load a suite and say what it holds. Runs nothing."""
    from housecall.behaviors.estimate import model_calls
    from housecall.behaviors.library import description_of
    from housecall.cli.console import emit, say, show
    from housecall.reports.suite import suite_json, suite_line
    from housecall.reports.terminal import plain
    from housecall.suites.load import Overrides, load_suite
    from housecall.suites.project import with_named_targets
    from housecall.targets.filling import require_case_values

    suite = load_suite(path, Overrides(target=target, judge=options.read_judges(judge)))
    suite = with_named_targets(suite, options.project_folder(project))
    for run in suite.runs:
        require_case_values(run.target.templates(), run.inline_cases)
    for warning in suite.warnings:
        say(f"Warning: {warning}", "yellow")
    if as_json:
        emit(json.dumps(suite_json(suite.name, suite.runs), indent=2) + "\n")
    else:
        show([suite_line(str(path), suite.runs)])
        if behavior := suite.runs[0].behavior:
            calls = sum(model_calls(behavior.prompts, behavior.scenarios, behavior.max_turns).values())
            show([plain(f"{description_of(behavior)}\n\nA first run takes about {calls:,} model calls.")])
