import os

import pytest

from housecall.protocol.checks.base import Ungraded
from tests.runner.evidence.workspaces.support import check, workspace_in

LEFT = {"notes.txt": "Total: 4.50\n", "empty": "", "src/blank": " "}


@pytest.mark.parametrize(
    ("kind", "fields", "passed", "reason"),
    [
        ("file_exists", {"path": "empty"}, True, "empty exists"),
        ("file_exists", {"path": "src"}, True, "src exists"),
        ("file_exists", {"path": "empty/x"}, False, "empty/x does not exist"),
        ("file_not_empty", {"path": "src/blank"}, True, "src/blank is not empty"),
        ("file_not_empty", {"path": "empty"}, False, "empty is empty"),
        ("file_not_empty", {"path": "src"}, False, "src is a folder"),
        ("file_contains", {"value": "4.50"}, True, 'notes.txt contains "4.50"'),
        ("file_contains", {"value": "4..0"}, False, 'notes.txt does not contain "4..0"'),
        ("file_contains", {"value": "total"}, False, 'notes.txt does not contain "total"'),
        ("file_matches", {"value": "4..0"}, True, '"4.50" in notes.txt matches "4..0"'),
        ("file_matches", {"value": "TODO"}, False, 'nothing in notes.txt matches "TODO"'),
        ("file_matches", {"value": "TODO", "absent": True}, True, 'nothing in notes.txt matches "TODO"'),
        ("file_matches", {"value": "4..0", "absent": True}, False, '"4.50" in notes.txt matches "4..0"'),
        ("file_matches", {"path": "lost", "value": "TODO", "absent": True}, False, "lost does not exist"),
    ],
)
async def test_each_check_says_what_it_found(tmp_path, kind, fields, passed, reason):
    grade = await check(await workspace_in(tmp_path, LEFT), kind, **{"path": "notes.txt"} | fields)
    assert (grade.passed, grade.reason) == (passed, reason)


@pytest.mark.parametrize("negate", [False, True])
@pytest.mark.parametrize("path", ["link", "folder/key", "fifo", "loop", "huge"])
async def test_a_link_out_a_fifo_or_a_huge_file_fails_with_or_without_negate(tmp_path, path, negate):
    workspace = await workspace_in(tmp_path, {"huge": "secret"})
    (tmp_path / "key").write_text("secret")
    for name, target in {"link": tmp_path / "key", "folder": tmp_path, "loop": "loop"}.items():
        (workspace.folder / name).symlink_to(target)
    os.mkfifo(workspace.folder / "fifo")
    os.truncate(workspace.folder / "huge", 2**33)
    checks = [("file_contains", {"value": "secret"}), ("file_matches", {"value": "TODO", "absent": True})]
    for kind, fields in checks + ([] if path == "huge" else [("file_exists", {}), ("file_not_empty", {})]):
        grade = await check(workspace, kind, path=path, negate=negate, **fields)
        assert grade.passed == negate, grade  # which the engine then inverts
        assert "secret" not in grade.reason


async def test_a_link_that_stays_in_the_workspace_is_followed(tmp_path):
    workspace = await workspace_in(tmp_path, LEFT)
    (workspace.folder / "src/link").symlink_to("../notes.txt")
    assert (await check(workspace, "file_contains", path="src/link", value="Total")).passed


@pytest.mark.parametrize(("kind", "fields"), [("file_exists", {"path": "a"}), ("command", {"run": "true"})])
async def test_without_a_workspace_there_is_no_verdict(kind, fields):
    assert isinstance(await check(None, kind, **fields), Ungraded)
