"""Refuse a run whose sandbox would show the agent a file that is held out from it."""

import hashlib
import os
from itertools import chain
from typing import TYPE_CHECKING

from housecall.engine.named import hash_of, shown_to_agent, shown_to_command
from housecall.errors import UsageError
from housecall.protocol.suite import RunSpec
from housecall.protocol.tasks import LEAST_LEAK_CHARS
from housecall.protocol.workspace_checks import RunningCheck

if TYPE_CHECKING:
    from housecall.engine.rig import Rig


def require_hidden(rig: "Rig", spec: RunSpec) -> None:
    """A visible check counts too, since it runs the agent's code and its output goes back. This blocks."""
    running = [check for check in spec.written_checks() if isinstance(check, RunningCheck)]
    visible = [check for check in running if not check.held_out]
    shared = {text for check in visible for text in check.files.values()}
    hidden = {
        hashlib.sha256(text.encode(errors="replace")).hexdigest()
        for check in running
        for text in check.files.values()
        if text not in shared and len(text.strip()) >= LEAST_LEAK_CHARS
    }
    evaluators = [file for case in spec.inline_cases for file in case.files if file.evaluator_only]
    hidden |= {file.sha256 for file in evaluators if file.size >= LEAST_LEAK_CHARS}
    hidden -= {file.sha256 for case in spec.inline_cases for file in case.files if not file.evaluator_only}
    if not hidden:
        return
    of_checks = (path for run in {check.run for check in visible} for path in shown_to_command(rig, run))
    for path in dict.fromkeys(chain(shown_to_agent(rig, spec), of_checks)):
        if hash_of(path) in hidden:
            raise UsageError(
                f"{os.path.relpath(path, rig.suite_dir)} is held out, but the agent could read it: it is among what "
                "the target, its skill, an MCP server or a visible check is shown. Move it to a folder of its own."
            )
