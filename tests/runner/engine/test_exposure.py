"""A held-out file must not be among what a sandbox shows the agent."""

import hashlib

import pytest

from housecall.engine.context import require_held_out_hidden
from housecall.errors import UsageError
from housecall.protocol.suite.spec import RunSpec
from housecall.system.project import open_project

SECRET = "assert answer() == 42\n"
HELD_OUT = {"type": "tests", "run": "pytest", "held_out": True, "files": {"test_more.py": SECRET}}
KEY = {"name": "key", "path": "task/test_more.py", "size": len(SECRET), "evaluator_only": True}
KEY["sha256"] = hashlib.sha256(SECRET.encode()).hexdigest()
READS = {"type": "command", "run": "true", "reads": ["task"]}
NAMES_IT = {"type": "command", "run": 'ls "$HOUSECALL_SUITE_DIR/task"'}


async def require(folder, checks=(HELD_OUT,), files=(), **keys):
    (folder / "task").mkdir()
    for name, text in {"test_more.py": SECRET, "server.sh": "exit", "package.json": "{}"}.items():
        (folder / "task" / name).write_text(text)
    case = {"input": "Go", "checks": list(checks), "files": list(files)}
    spec = RunSpec.model_validate({"suite": "s", "target": "cmd:true", "cases": [case]} | keys)
    async with open_project(folder, {"PATH": "/usr/bin:/bin"}) as project:
        require_held_out_hidden(project, spec)


@pytest.mark.parametrize(
    "keys",
    [
        {"target": READS},
        {"target": f"cmd:{NAMES_IT['run']}"},
        {"target": {"agent": "codex", "mcp_servers": {"own": {"command": "sh", "args": ["task/server.sh"]}}}},
        {"target": "agent:codex", "skill": {"name": "s", "context": ""}},
        {"checks": [HELD_OUT, NAMES_IT]},
        {"target": READS, "checks": [], "files": [KEY]},
    ],
)
async def test_a_held_out_file_in_sight_is_refused(tmp_path, keys):
    with pytest.raises(UsageError, match=r"^task/test_more\.py is held out"):
        await require(tmp_path, **keys)


@pytest.mark.parametrize(
    "keys",
    [
        {"target": 'cmd:sh "$HOUSECALL_SUITE_DIR/task/server.sh"'},
        {"checks": [HELD_OUT, NAMES_IT | {"held_out": True}]},
        {"target": READS, "checks": [HELD_OUT, HELD_OUT | {"held_out": False}]},
    ],
)
async def test_a_file_beside_it_a_held_out_check_and_a_shared_helper_are_not(tmp_path, keys):
    assert await require(tmp_path, **keys) is None
