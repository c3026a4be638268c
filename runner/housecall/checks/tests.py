"""The `tests` check: the share of tests that passed, read from a report file and never from what was printed."""

import json
import shlex
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from housecall.checks.base import Evidence, Grade, Ungraded
from housecall.checks.junit import Counts, count_tests
from housecall.checks.running import FAILURES, NO_WORKSPACE, Place, Ran, prepared, verdict_for, written_by_checks
from housecall.evidence.workspaces.files import clear
from housecall.evidence.workspaces.tampering import find_tampering
from housecall.protocol.suite.checks.workspace import TestsCheck
from housecall.protocol.text import clip, printable
from housecall.system.files import contained
from housecall.system.waiting import off_loop

REPORT_VARIABLE = "HOUSECALL_TEST_REPORT"


async def grade(spec: TestsCheck, evidence: Evidence) -> Grade | Ungraded:
    if (workspace := evidence.workspace) is None:
        return NO_WORKSPACE
    try:
        put_back = await off_loop(lambda: find_tampering(workspace, spec.files)) if spec.files or spec.held_out else []
        async with prepared(spec, workspace, put_back) as place:
            if report := spec.report:
                await off_loop(lambda: clear(place.folder, report))
            ran = await place.run({} if spec.report else _asking_for_a_report(spec, place))
            verdict = await off_loop(lambda: _verdict(spec, place, ran))
        agents = sorted(set(put_back).difference(written_by_checks(workspace)))
    except FAILURES as error:
        return verdict_for(spec, error)
    aside = f". Changes to {_listed(agents)} were set aside for this run" if agents else ""
    return replace(verdict, reason=ran.reason(verdict.reason + aside))


def _report(place: Place) -> Path:
    assert place.outbox is not None
    return place.outbox / "report.xml"


def _asking_for_a_report(spec: TestsCheck, place: Place) -> dict[str, str]:
    report = str(_report(place))
    options = {"PYTEST_ADDOPTS": shlex.quote(f"--junitxml={report}")}
    # Node refuses to start unless each reporter has a destination, so it is left alone if the command chooses.
    if "--test-reporter" not in spec.run and REPORT_VARIABLE not in spec.run:
        options["NODE_OPTIONS"] = (
            "--test-reporter=spec --test-reporter-destination=stdout "
            f"--test-reporter=junit --test-reporter-destination={json.dumps(report, ensure_ascii=False)}"
        )
    inherited = place.workspace.env
    return {REPORT_VARIABLE: report} | {name: f"{inherited.get(name, '')} {ours}" for name, ours in options.items()}


def _verdict(spec: TestsCheck, place: Place, ran: Ran) -> Grade:
    if not ran.exited:
        return _no_count(spec, f"the tests' command {ran.ending}")
    try:
        counts = count_tests(contained(place.folder, spec.report) if spec.report else _report(place))
    except FileNotFoundError:
        where = spec.report or f"${REPORT_VARIABLE}"
        return _no_count(spec, f"no tests were counted: the command {ran.ending}, and wrote no JUnit report to {where}")
    except ValueError as error:
        return _no_count(spec, f"no tests were counted: the report {error}")
    if counts.cut_short:
        return _no_count(spec, "no tests were counted: their run was cut short, so the report lists only some of them")
    if counts.total == counts.skipped:
        return _no_count(spec, f"no tests ran ({counts.skipped:,} skipped)" if counts.skipped else "no tests ran")
    if not ran.succeeded and not counts.failed:
        # A run that was cut short lists only the tests before the cut.
        return _no_count(spec, f"the report lists no failure, but the command {ran.ending}, so it does not count")
    return Grade(counts.passed == counts.total, _summary(counts), counts.passed / counts.total)


def _no_count(spec: TestsCheck, reason: str) -> Grade:
    """Fails under `negate` too, which asks for a test that fails and not for a run that breaks."""
    return Grade(spec.negate, reason)


def _summary(counts: Counts) -> str:
    summary = f"{counts.passed:,} of {counts.total:,} tests passed"
    if counts.skipped:
        summary += f", {counts.skipped:,} skipped"
    return f"{summary}. Failed: {_listed(counts.failed)}" if counts.failed else summary


def _listed(names: Sequence[str]) -> str:
    return clip(printable(", ".join(clip(name, 200) for name in names[:50])), 200)
