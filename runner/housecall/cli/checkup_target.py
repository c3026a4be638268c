"""Check that a target could be called, without giving it any work."""

import asyncio
import re
import shutil
from collections.abc import Mapping

import aiohttp

from housecall.device.discovery.search import none_found, several_found, survey
from housecall.engine.known_secrets import learn_target
from housecall.engine.rig import Rig, Site
from housecall.errors import HousecallError, UsageError
from housecall.net.client import explain
from housecall.processes.signatures import CHECK
from housecall.protocol.checks import PythonCheck
from housecall.protocol.http_target import HttpTarget, origin_of
from housecall.protocol.suite import RunSpec
from housecall.protocol.targets import CommandTarget, ModelTarget, NamedTarget, PythonTarget
from housecall.protocol.templates import names_in
from housecall.reports.checkup import Finding
from housecall.targets.filling import Values, read_variables, require_case_values
from housecall.targets.http.requests import to_url

# Too low calls a distant agent down; too high leaves the user waiting for one that is.
_ANSWER_SECONDS = 5
_SHELL_WORDS = ("cd", "exec", "export", "source", "set", "if", "for", "while", "case", "read", "eval", "exit", ".")


async def check_target(rig: Rig, run: RunSpec) -> Finding:
    site, target = rig.site, run.target
    try:
        if isinstance(target, NamedTarget):
            target = await _discover(site)
        variables = read_variables(target.templates(), site.settings)
        learn_target(site.redact, target, variables)
        require_case_values(target.templates(), run.inline_cases)
        if not isinstance(target, ModelTarget):  # its key has a finding of its own
            await rig.prepare(RunSpec.model_construct(suite=run.suite, cases=[], target=target, sandbox=run.sandbox))
        for function in dict.fromkeys(c.function for c in run.written_checks() if isinstance(c, PythonCheck)):
            await rig.python.load(function, CHECK)
    except HousecallError as error:
        return Finding("target", "problem", str(error))
    match target:
        case HttpTarget(start=None):
            return await _check_address(target, site, Values({}, variables))
        case HttpTarget():
            return await _check_port(target, Values({}, variables))
        case CommandTarget():
            return _check_program(target, site.env)
        case PythonTarget():
            return Finding("target", "ok", f"{target.describe()} imports, and its parameters fit.")
    return Finding("target", "ok", f"{target.describe()} is well defined.")


async def _discover(site: Site) -> HttpTarget:
    findings = await survey(site.project, site.http)
    if len(findings.candidates) != 1:
        raise UsageError(several_found(findings) if findings.candidates else none_found(site.project, findings))
    return findings.candidates[0].target


async def _check_address(target: HttpTarget, site: Site, values: Values) -> Finding:
    label = target.describe()
    # A GET of the URL itself would be a question to an agent that is called by GET.
    whole = target.method != "GET" and not names_in(target.url)
    url = to_url(values.fill_url(target.url if whole else origin_of(target.url)))
    headers = values.fill_headers({name: value for name, value in target.headers.items() if not names_in(value)})
    try:
        async with asyncio.timeout(_ANSWER_SECONDS), site.http.request("GET", url, headers=headers) as response:
            status = response.status
    except (aiohttp.ClientError, TimeoutError) as error:
        return Finding("target", "problem", f"Cannot reach {label}: {explain(error)}. Start it, or correct the URL.")
    said = f"{label} answers a GET with HTTP {status}."
    if status == 407:
        return Finding("target", "problem", "The proxy wants a login. Put user:password@ in HTTP_PROXY.")
    if status in (502, 503, 504):
        return Finding("target", "problem", f"{said} Check that the agent behind that address is up.")
    if whole and status in (401, 403):
        # A gateway also answers 403 for a method that it has no route for.
        certain = status == 401 and len(headers) == len(target.headers)
        return Finding("target", "problem" if certain else "warning", f'{said} Check the target\'s "headers".')
    if whole and (status == 404 or 300 <= status < 400):
        return Finding("target", "warning", f"{said} Some servers do so on a route that takes POST. Check the path.")
    return Finding("target", "ok", f"{label} is reachable.")


async def _check_port(target: HttpTarget, values: Values) -> Finding:
    if "port" in names_in(origin_of(target.url)):
        return Finding("target", "ok", f"{target.describe()} is started by each run, on a free port.")
    address = to_url(values.fill_url(origin_of(target.url)))
    try:
        async with asyncio.timeout(_ANSWER_SECONDS):
            _, writer = await asyncio.open_connection(address.host, address.port)
    except (OSError, TimeoutError):
        return Finding("target", "ok", f"{target.describe()} is started by each run, and its port is free.")
    writer.close()
    advice = 'Stop that program, remove "start" to test it, or write {{port}} in "url" and "start" for a free one.'
    return Finding("target", "problem", f"Port {address.port} is in use, so the agent cannot be started. {advice}")


def _check_program(target: CommandTarget, env: Mapping[str, str]) -> Finding:
    program = target.run.split()[0]
    simple = re.fullmatch(r"/[\w./+-]+|[\w.+-]+", program) and program not in _SHELL_WORDS
    if simple and not shutil.which(program, path=env.get("PATH")):
        return Finding("target", "problem", f"The program {program} was not found. Install it, or correct PATH.")
    return Finding("target", "ok", f"{target.describe()} is well defined. It was not run.")
