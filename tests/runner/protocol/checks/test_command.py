import os

import pytest

from housecall.evidence.workspaces import workspace as copies
from housecall.evidence.workspaces.workspace import fill
from housecall.protocol.checks.base import Grade, Ungraded
from tests.runner.evidence.workspaces.support import check, tree, workspace_in
from tests.support.outside.programs import both_ways


@both_ways
async def test_the_exit_code_decides_and_the_reason_ends_with_both_streams_in_order(tmp_path, confined):
    workspace = await workspace_in(tmp_path, {"made": "here"}, confined=confined)
    assert await check(workspace, "command", run="cat made") == Grade(True, "the command exited with code 0\nhere")
    failed = await check(workspace, "command", run=r"seq 9999; printf '\033[31mred\033[0m\n' >&2; echo last; exit 3")
    verdict, _, tail = failed.reason.partition("\n")
    assert (failed.passed, verdict, len(tail)) == (False, "the command exited with code 3", 1200)
    assert tail.endswith("9999\nred\nlast")


@pytest.mark.parametrize("code", [0, 1])
@pytest.mark.parametrize(
    ("prints", "ending"),
    [(r"printf 'caf\351'", "caf\ufffd"), ("printf '✓%.0s' $(seq 4000); printf x", "✓✓x")],
    ids=["not UTF-8", "cut inside a character"],
)
async def test_output_that_cannot_be_decoded_is_still_graded(tmp_path, prints, ending, code):
    grade = await check(await workspace_in(tmp_path), "command", run=f"{prints}; exit {code}")
    assert grade.passed is (code == 0)
    assert grade.reason.endswith(ending)


@pytest.mark.parametrize("negate", [False, True])
@pytest.mark.parametrize(
    ("fields", "words"),
    [({"run": "sleep 600", "timeout": 0.1}, "did not end within 0.1 s"), ({"run": "yes"}, "more than 16 MiB")],
)
async def test_a_command_that_hangs_or_floods_fails_with_or_without_negate(tmp_path, fields, words, negate):
    grade = await check(await workspace_in(tmp_path), "command", negate=negate, **fields)
    assert grade.passed == negate  # which the engine then inverts
    assert words in grade.reason


@both_ways
async def test_only_a_program_that_is_really_missing_leaves_the_check_ungraded(tmp_path, confined):
    workspace = await workspace_in(tmp_path, {"code.sh": "echo 'sh: 1: sh: not found'; exit 127"}, confined=confined)
    missing = await check(workspace, "command", run="no-such-linter .")
    assert isinstance(missing, Ungraded)
    assert missing.reason.startswith("no-such-linter was not found")
    for run in ("sh code.sh", "./never-written.sh", "X=1 sh code.sh"):
        assert (await check(workspace, "command", run=run)).passed is False


async def test_its_files_replace_the_agents_and_stay_for_it_to_read(tmp_path):
    workspace = await workspace_in(tmp_path, {"check.sh": "exit 0"})
    assert not (await check(workspace, "command", run="sh check.sh", files={"check.sh": "exit 1"})).passed
    assert (workspace.folder / "check.sh").read_text() == "exit 1"


@both_ways
async def test_nothing_of_a_held_out_check_reaches_the_workspace_or_stays_behind(tmp_path, confined):
    workspace = await workspace_in(tmp_path, {"src/code": "#!/bin/sh\ncp t/hidden stolen"}, confined=confined)
    (workspace.folder / "t").symlink_to(workspace.folder / "src")
    os.mkfifo(workspace.folder / "fifo")
    before = tree(workspace.folder)
    grade = await check(workspace, "command", run="src/code && cat stolen", files={"t/hidden": "42"}, held_out=True)
    assert grade == Grade(True, "the command exited with code 0\n42")
    assert (tree(workspace.folder), tree(workspace.scratch)) == (before, [])


@pytest.mark.outside
async def test_in_the_sandbox_the_copy_has_the_workspaces_path_and_only_named_files_are_seen(tmp_path):
    workspace = await workspace_in(tmp_path, {"file": "original"}, confined=True)
    fill(workspace.suite_dir, {"check.sh": f"echo copy > {workspace.folder}/file; cat file", "suite.yaml": ""}, {})
    run = 'sh "$HOUSECALL_SUITE_DIR/check.sh"; ls "$HOUSECALL_SUITE_DIR"'
    assert (await check(workspace, "command", run=run, held_out=True)).reason.split("\n")[1:] == ["copy", "check.sh"]
    assert (workspace.folder / "file").read_text() == "original"


@pytest.mark.parametrize("excess", ["bytes", "files", "depth"])
async def test_a_workspace_too_large_to_copy_is_the_agents_failure(tmp_path, monkeypatch, excess):
    left = {"depth": {"a/" * 101 + "file": ""}, "files": {str(n): "" for n in range(201)}, "bytes": {"sparse": ""}}
    workspace = await workspace_in(tmp_path, left[excess])
    monkeypatch.setattr(copies, "MAX_ENTRIES", 200)
    if excess == "bytes":
        os.truncate(workspace.folder / "sparse", 2**33)
    grade = await check(workspace, "command", run="true", held_out=True)
    assert grade.passed is False
    assert grade.reason.endswith("past the limit for a check")
