"""Check that a run can work on this device, before anything is spent, and choose its sandbox."""

import asyncio
import hashlib
import os
from itertools import chain

from housecall.errors import UsageError
from housecall.evidence.referenced_files import hash_of, shown_to_command
from housecall.protocol.secrets import secrets_in_json
from housecall.protocol.suite.grading import LEAST_LEAK_CHARS, no_folder
from housecall.protocol.suite.spec import RunSpec
from housecall.system.files import find_home
from housecall.system.processes.python.signatures import CHECK, TARGET
from housecall.system.processes.sandbox import UNCONFINED, Sandbox, find_sandbox
from housecall.system.project import Project
from housecall.system.providers.prices import require_prices
from housecall.targets.kinds import launcher_for, worlds_for
from housecall.targets.templates import require_case_values

_GET_A_SANDBOX = "Install the package bubblewrap on a Linux machine."


async def prepare_run(project: Project, spec: RunSpec) -> None:
    """Raise UsageError for whatever would stop this run, before anything is spent."""
    project.redact.add(*secrets_in_json(spec.config))
    await asyncio.to_thread(project.models.require, spec.models())  # it may have to import litellm
    if spec.max_cost is not None:
        await asyncio.to_thread(require_prices, spec.models())
    launcher = launcher_for(spec.target, project)
    launcher.create()
    for check in () if spec.target.has_folder else spec.written_checks():
        if check.needs_agent_folder:
            raise UsageError(f"In {spec.suite}, {no_folder(check, spec.target)}")
    if spec.world:
        worlds_for(spec.world).require()
    launcher.require(spec)
    if spec.sandbox == "required" or spec.target.is_autonomous:
        await choose_sandbox(project, spec)
    if spec.target.runs_in_workspace:
        await asyncio.to_thread(require_held_out_hidden, project, spec)
    require_case_values(spec.target.templates(), spec.inline_cases)
    if spec.target.python_function:
        await project.python.load(spec.target.python_function, TARGET)
    for function in spec.python_functions():
        await project.python.load(function, CHECK)


async def choose_sandbox(project: Project, spec: RunSpec) -> Sandbox:
    """Raises UsageError if the run needs a sandbox, and this device has none."""
    if spec.sandbox == "off":
        return UNCONFINED
    required, needs = spec.sandbox == "required", 'The suite has "sandbox: required"'
    if required and not (spec.target.runs_in_workspace or spec.target.is_withheld):
        raise UsageError(f"{needs}, and only a cmd: or agent: target can be confined. Change one of the two.")
    sandbox = await find_sandbox(project.env, hidden=[find_home(), project.folder, project.suite_dir])
    if sandbox.confined or not spec.target.runs_in_workspace:
        return sandbox
    if required:
        raise UsageError(f"{needs}, but {sandbox.why_not}. {_GET_A_SANDBOX}")
    if spec.target.is_autonomous:
        raise UsageError(
            "A coding agent runs commands without asking, and there is no sandbox to confine it: "
            f"{sandbox.why_not}. {_GET_A_SANDBOX} Or let the agent read and change whatever you can, with "
            '"sandbox: off" in the suite, or --sandbox off where you start the run or the runner.'
        )
    return sandbox


def require_held_out_hidden(project: Project, spec: RunSpec) -> None:
    """Raise UsageError if the agent could read a held-out file. This blocks.

    What a visible check can read counts too, since it runs the agent's code and its output goes back to the agent.
    """
    running = [check for check in spec.written_checks() if check.shell_command]
    visible = [check for check in running if not check.is_held_out]
    shared = {text for check in visible for text in check.written_files.values()}
    hidden = {
        hashlib.sha256(text.encode(errors="replace")).hexdigest()
        for check in running
        for text in check.written_files.values()
        if text not in shared and len(text.strip()) >= LEAST_LEAK_CHARS
    }
    evaluators = [file for case in spec.inline_cases for file in case.files if file.evaluator_only]
    hidden |= {file.sha256 for file in evaluators if file.size >= LEAST_LEAK_CHARS}
    hidden -= {file.sha256 for case in spec.inline_cases for file in case.files if not file.evaluator_only}
    if not hidden:
        return
    of_checks = (
        path for run in {check.shell_command or "" for check in visible} for path in shown_to_command(project, run)
    )
    for path in dict.fromkeys(chain(launcher_for(spec.target, project).readable_files(spec), of_checks)):
        if hash_of(path) in hidden:
            raise UsageError(
                f"{os.path.relpath(path, project.suite_dir)} is held out, but the agent could read it: it is among "
                "what the target, its skill, an MCP server or a visible check is shown. Move it to a folder of its own."
            )
