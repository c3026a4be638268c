"""Any files that `housecall run` takes, each by the reader of its kind."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from housecall.protocol.agent_target import AgentTarget
from housecall.protocol.suite import RunSpec
from housecall.suites.explain import validate
from housecall.suites.load import LoadedSuite, Overrides, load_suite
from housecall.suites.problems import SuiteError


def load_suites(paths: Sequence[Path], overrides: Overrides) -> list[LoadedSuite]:
    """Raises SuiteError. One file may give several suites, and several files one."""
    suites = list(_read(paths, overrides))
    if overrides.without_skill and not any(run.skill for suite in suites for run in suite.runs):
        raise SuiteError("--without-skill is for a skill's evals. Name the skill's folder, or leave the option out.")
    changes = {"cache": overrides.cache, "refresh_cache": overrides.no_cache, "fail_fast": overrides.fail_fast}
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


def _read(paths: Sequence[Path], overrides: Overrides) -> Iterator[LoadedSuite]:
    for path in paths:
        yield load_suite(path, overrides)
