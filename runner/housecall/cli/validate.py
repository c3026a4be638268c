"""`housecall validate` and `housecall schema`."""

from pathlib import Path
from typing import Annotated

from typer import Argument

from housecall.cli import options
from housecall.cli.printing import print_json
from housecall.errors import UsageError


def validate(
    path: Annotated[
        Path | None,
        Argument(metavar="PATH", help="A suite, a case file, a gym file or a skill. Default: housecall.yaml."),
    ] = None,
    target: options.Target = None,
    judge: options.Judge = None,
    sheet: options.Sheet = None,
    header: options.Header = None,
    encoding: options.Encoding = None,
    column: options.Column = None,
    as_json: options.Json = False,
    project: options.Project = None,
) -> None:
    """Load a suite and say what it holds. Runs nothing."""
    from housecall.behaviors.estimate import model_calls
    from housecall.behaviors.library import description_of
    from housecall.cli.console import say, show
    from housecall.reports.suite import suite_json, suite_line
    from housecall.reports.terminal import plain
    from housecall.suites.load import Overrides
    from housecall.suites.project import PROJECT_FILE, load_project, with_named_targets
    from housecall.suites.readers import load_suites
    from housecall.targets.filling import require_case_values

    judges = options.read_judges(judge)
    overrides = Overrides(
        target=target, judge=judges, sheet=sheet, header=header, encoding=encoding, columns=tuple(column or ())
    )
    folder = options.project_folder(project)
    if path is None:
        if not load_project(folder).is_suite:
            raise UsageError(f"There is no {PROJECT_FILE} with cases here. Name a suite, as in: validate suite.yaml")
        path = (project or Path()) / PROJECT_FILE
    suites = [with_named_targets(suite, folder) for suite in load_suites([path], overrides, folder)]
    runs = [run for suite in suites for run in suite.runs]
    for run in runs:
        require_case_values(run.target.templates(), run.inline_cases)
    for warning in dict.fromkeys(warning for suite in suites for warning in suite.warnings):
        say(f"Warning: {warning}", "yellow")
    if as_json:
        name = ", ".join(dict.fromkeys(suite.name for suite in suites))
        print_json(suite_json(name, runs))
    else:
        show([suite_line(str(path), runs)])
        if behavior := runs[0].behavior:
            calls = sum(model_calls(behavior.prompts, behavior.scenarios, behavior.max_turns).values())
            show([plain(f"{description_of(behavior)}\n\nA first run takes about {calls:,} model calls.")])


def schema() -> None:
    """Print the JSON Schema of a suite file, for an editor."""
    from housecall.suites.schema import suite_schema

    print_json(suite_schema())
