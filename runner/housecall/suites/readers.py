"""Any files that `housecall run` takes, each by the reader of its kind."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from housecall.integrations.skills.finding import is_skill_input
from housecall.protocol.suite.agent_target import AgentTarget
from housecall.protocol.suite.spec import RunSpec
from housecall.suites.document import SuiteError
from housecall.suites.load import NO_CHECKS, AddedChecks, LoadedSuite, Overrides, read_suite_file, suite_from
from housecall.suites.validation import validate


def load_suites(
    paths: Sequence[Path], overrides: Overrides, project: Path | None = None, added: AddedChecks = NO_CHECKS
) -> list[LoadedSuite]:
    """Raises SuiteError. One file may give several suites, and several files one."""
    skills = [path for path in paths if is_skill_input(path)]
    suites = [suite for path in paths if path not in skills for suite in _read(path, overrides, added)]
    if skills:
        from housecall.integrations.skills.reader import read_skills

        suites += _with_checks(read_skills(skills, overrides, project), added)
    elif overrides.without_skill:
        raise SuiteError("--without-skill is for a skill's evals. Name the skill's folder, or leave the option out.")
    changes = {
        "cache": overrides.cache,
        "refresh_cache": overrides.no_cache,
        "fail_fast": overrides.fail_fast,
        "sandbox": overrides.sandbox,
    }
    if changes := {key: value for key, value in changes.items() if value}:
        return [replace(suite, runs=[run.model_copy(update=changes) for run in suite.runs]) for suite in suites]
    return suites


def with_tools(suites: Sequence[LoadedSuite], overrides: Overrides) -> list[LoadedSuite]:
    """Apply --tools, once the targets that a project names have been put in."""
    if overrides.tools is None:
        return list(suites)
    if not any(isinstance(run.target, AgentTarget) for suite in suites for run in suite.runs):
        raise SuiteError("--tools is for coding agents. Add --target agent:NAME, or leave the option out.")

    def equipped(run: RunSpec) -> RunSpec:
        if not isinstance(run.target, AgentTarget):
            return run
        written = run.target.as_written() | {"tools": overrides.tools}
        return run.model_copy(update={"target": validate(AgentTarget, written, lambda _, why: f"--tools: {why}")})

    return [replace(suite, runs=list(map(equipped, suite.runs))) for suite in suites]


def _read(path: Path, overrides: Overrides, added: AddedChecks) -> list[LoadedSuite]:
    document = read_suite_file(path, overrides)
    if document and isinstance(document.value, dict) and "cases" not in document.value:
        from housecall.integrations.gym.reader import is_gym, read_gym

        if is_gym(document):
            return _with_checks(read_gym(document, overrides), added)
    return [suite_from(document, path, overrides, added=added)]


def _with_checks(suites: Sequence[LoadedSuite], added: AddedChecks) -> list[LoadedSuite]:
    return [replace(suite, runs=list(map(added.to, suite.runs))) for suite in suites]
