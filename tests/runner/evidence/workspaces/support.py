"""A real sandbox, and a workspace whose checks are written as in a suite."""

import os
import sys
from pathlib import Path

import pytest
from pydantic import TypeAdapter

from housecall.evidence.workspaces.workspace import Workspace, fill
from housecall.protocol.checks.base import Evidence
from housecall.protocol.checks.kinds import CheckSpec
from housecall.system.processes.sandbox import UNCONFINED, find_sandbox
from tests.runner.protocol.checks.rules import turn
from tests.support.grading import grade_check

# With the tests' own Python first, which has pytest, and starts faster than a version manager's shim.
PATH = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"

_CHECKS = TypeAdapter(CheckSpec)


def environment(**variables):
    return {"PATH": PATH, "HOME": str(Path.home()), "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1", **variables}


async def sandbox_hiding(*hidden, env=None):
    sandbox = await find_sandbox(env or environment(), hidden=hidden)
    if not sandbox.confined:
        pytest.skip(sandbox.why_not)
    return sandbox


async def workspace_in(root, left=None, *, setup=None, confined=False):
    """`setup` is what the case gave, and `left` what the agent then wrote."""
    (root / "suite").mkdir(parents=True, exist_ok=True)
    fill(root / "workspace", (setup or {}) | (left or {}), {})
    sandbox = await sandbox_hiding(root) if confined else UNCONFINED
    return Workspace(root / "workspace", root / "scratch", sandbox, environment(), root / "suite", setup or {})


async def check(workspace, kind, **fields):
    spec = _CHECKS.validate_python({"type": kind, **fields})
    return await grade_check(spec, Evidence([turn()]), workspace=workspace)


def tree(folder):
    return sorted(str(path.relative_to(folder)) for path in folder.rglob("*"))
