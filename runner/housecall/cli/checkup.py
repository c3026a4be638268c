"""Check everything that a run needs. One problem never hides another."""

from collections.abc import Mapping, Sequence
from contextlib import AsyncExitStack
from dataclasses import replace
from pathlib import Path

from housecall.cli.checkup_target import check_target
from housecall.cli.given_target import read_target
from housecall.device import credentials
from housecall.device.connect import connect, named_server
from housecall.device.identity import device_id
from housecall.device.local_server import advertised
from housecall.device.server import Refused, Server, Unavailable
from housecall.engine.rig import Rig, Site, open_rig, open_site
from housecall.errors import HousecallError
from housecall.harness.install import OVERRIDE, NotInstalled, find_install
from housecall.home import find_home
from housecall.processes.completion import run_to_completion
from housecall.processes.interpreter import find_interpreter
from housecall.protocol.checks import PythonCheck
from housecall.protocol.http_target import HttpTarget
from housecall.protocol.suite import RunSpec
from housecall.protocol.targets import AnyTarget, NamedTarget, PythonTarget
from housecall.providers.endpoints import without_saved_keys
from housecall.redaction import Redactor, secrets_in
from housecall.reports.checkup import Finding
from housecall.reports.wording import count
from housecall.suites.load import Overrides
from housecall.suites.project import PROJECT_FILE, load_project, with_named_targets
from housecall.suites.readers import load_suites

# For the server and the interpreter. Too low calls a busy machine broken; too high leaves the user waiting.
_ANSWER_SECONDS = 10


async def check_up(project: Path, suite: Path | None, target: str | None, env: Mapping[str, str]) -> list[Finding]:
    findings = [await _check_server(env), *await _check_pairing(project, env)]
    redact = Redactor(secrets_in(env))
    async with AsyncExitStack() as stack:
        try:
            site = await stack.enter_async_context(open_site(project, env))
        except HousecallError as error:
            findings.append(Finding("keys", "problem", str(error)))
        else:
            redact = site.redact
            folder, runs = _load(project, suite, target, findings)
            rig = await stack.enter_async_context(open_rig(site, folder))
            findings += await _check_runs(rig, runs)
    findings.append(await _check_assert_ai(project, env))
    return [replace(finding, detail=redact(without_saved_keys(finding.detail, "doctor"))) for finding in findings]


async def _check_runs(rig: Rig, runs: Sequence[RunSpec]) -> list[Finding]:
    targets = [await check_target(rig, run) for run in runs]
    return [*targets, *(_check_keys(rig.site, runs) if runs else ()), await _check_interpreter(rig.site, runs)]


def _load(project: Path, path: Path | None, target: str | None, findings: list[Finding]) -> tuple[Path, list[RunSpec]]:
    """The suite's folder and runs. Without a suite, a run without cases for each target."""
    try:
        if path or load_project(project).is_suite:
            path = path or project / PROJECT_FILE
            suite = with_named_targets(load_suites([path], Overrides(target=target), project)[0], project)
            findings.append(Finding("suite", "ok", f"{path} has {count(suite.runs[0].case_count, 'case')}."))
            findings += [Finding("suite", "warning", warning) for warning in suite.warnings]
            return suite.folder, suite.runs
        known = load_project(project)
        targets: list[AnyTarget] = list(known.targets.values()) if target is None else [read_target(target)]
        runs = [RunSpec.model_construct(suite="", cases=[], target=one) for one in targets or [NamedTarget()]]
        runs = [known.resolve(run) for run in runs]
    except HousecallError as error:
        findings.append(Finding("suite", "problem", str(error)))
        return project, []
    findings.append(Finding("suite", "warning", "None was checked. Name one, or write one with: housecall init"))
    return project, runs


async def _check_server(env: Mapping[str, str]) -> Finding:
    try:
        home = find_home()
        running = named_server(home, env) or advertised(home)
        async with connect(home, env) as server:
            await _try_key(server)
    except Unavailable as error:
        return Finding("server", "problem", f"{error} Start it, correct HOUSECALL_URL, or unset that to run locally.")
    except HousecallError as error:
        refused = isinstance(error, Refused) and error.by_housecall and error.status in (401, 403)
        advice = " Set HOUSECALL_API_KEY to a member's or an admin's key: housecall admin create-key" if refused else ""
        return Finding("server", "problem", f"{error}{advice}")
    if running:
        return Finding("server", "ok", f"{server.url} answers, and the key may start runs.")
    return Finding("server", "ok", f"The local one starts, with its data in {home}.")


async def _check_pairing(project: Path, env: Mapping[str, str]) -> list[Finding]:
    try:
        home = find_home()
        if not (pairing := credentials.load(home).find(None, device_id(home, project))):
            return []
        async with connect(
            home, {**env, "HOUSECALL_URL": pairing.server, "HOUSECALL_API_KEY": ""}, project=project
        ) as server:
            # This can register nothing, and the pairing is checked before the body.
            await server.fetch("POST", "/runners", b"[]", seconds=_ANSWER_SECONDS)
    except HousecallError as error:
        if not (isinstance(error, Refused) and error.status == 422):
            return [Finding("pairing", "problem", str(error))]
    return [Finding("pairing", "ok", f"This folder is paired with {server.url}, for: housecall runner")]


async def _try_key(server: Server) -> None:
    async with server.open("GET", "/eval-runs?limit=1", seconds=_ANSWER_SECONDS):
        pass
    try:
        # A viewer's key may read too. This request can create nothing, and the role is checked before the body.
        async with server.open("POST", "/eval-sessions", b"[]", seconds=_ANSWER_SECONDS):
            pass
    except Refused as refusal:
        if refusal.status in (401, 403):
            raise


def _check_keys(site: Site, runs: Sequence[RunSpec]) -> list[Finding]:
    findings = []
    for name, model in {model.name: model for run in runs for model in run.models()}.items():
        try:
            site.models.require([model])
            findings.append(Finding("keys", "ok", f"{name} has its settings. They were not tried on the provider."))
        except HousecallError as error:
            findings.append(Finding("keys", "problem", f"{name}: {error}"))
    return findings or [Finding("keys", "ok", "No model is named, so no key is needed.")]


async def _check_assert_ai(project: Path, env: Mapping[str, str]) -> Finding:
    try:
        return Finding("assert-ai", "ok", f"Found {await find_install(project, env)}.")
    except NotInstalled:
        return Finding("assert-ai", "ok", f"Not found. Only that engine needs it; {OVERRIDE} names its Python.")
    except HousecallError as error:
        return Finding("assert-ai", "problem", str(error))


def _needs_python(run: RunSpec) -> bool:
    starts = isinstance(run.target, HttpTarget) and bool(run.target.start)
    checks = any(isinstance(check, PythonCheck) for check in run.written_checks())
    return starts or checks or isinstance(run.target, PythonTarget)


async def _check_interpreter(site: Site, runs: Sequence[RunSpec]) -> Finding:
    try:
        python = find_interpreter(site.project, site.env)
        ended = await run_to_completion(
            [str(python.path), "-I", "-c", "import sys; print(sys.version.split()[0])"],
            cwd=site.project,
            env=site.env,
            timeout=_ANSWER_SECONDS,
            max_stdout=100,
        )
        if ended.returncode == 0 and ended.stdout[:1].isdigit():
            return Finding("interpreter", "ok", f"Python {ended.stdout.decode(errors='replace').strip()} at {python}.")
        why = f"{python} does not work as Python. Create it again, or set HOUSECALL_PYTHON. {ended.last_lines}".strip()
    except HousecallError as error:
        why = str(error)
    if any(map(_needs_python, runs)):
        return Finding("interpreter", "problem", why)
    return Finding("interpreter", "warning", f'{why} Only py: targets, python checks and "start" need it.')
