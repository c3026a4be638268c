import os

import pytest

from housecall.evidence.workspaces.workspace import fill
from tests.runner.evidence.workspaces.support import tree


def test_files_keep_their_bytes_and_executable_bit_and_setup_comes_last(tmp_path):
    script, data, folder = tmp_path / "script", tmp_path / "data", tmp_path / "workspace"
    script.write_bytes(b"\xff\r\n")
    script.chmod(0o500)
    data.write_text("file")
    fill(folder, {"both": "é\r\n", "run.sh": "#!/bin/sh"}, {"bin/script": script, "a\\data": data, "both": data})
    assert [(folder / name).read_bytes() for name in ("bin/script", "a/data", "both")] == [
        b"\xff\r\n",
        b"file",
        "é\r\n".encode(),
    ]
    assert [os.access(folder / name, os.X_OK) for name in ("bin/script", "run.sh", "a/data")] == [True, True, False]


@pytest.mark.parametrize("name", ["../out", "a/../../out", "..\\out", "{root}/out", "C:out", "", ".", "a\0"])
def test_a_name_that_leaves_the_folder_is_refused(tmp_path, name):
    with pytest.raises(ValueError, match="is not a path inside the workspace"):
        fill(tmp_path / "workspace", {name.format(root=tmp_path): "x"}, {})
    assert tree(tmp_path) == ["workspace"]


def test_whatever_is_in_the_way_is_replaced_and_never_written_through(tmp_path):
    outside, folder = tmp_path / "outside", tmp_path / "workspace"
    fill(outside, {"file": "kept"}, {})
    fill(folder, {"folder/inner": "", "plain": "", "locked/old": ""}, {})
    (folder / "link").symlink_to(outside / "file")
    (folder / "dangling").symlink_to(outside / "new")
    (folder / "through").symlink_to(outside)
    (folder / "hard").hardlink_to(outside / "file")
    (folder / "locked").chmod(0)
    os.mkfifo(folder / "fifo")
    names = ["link", "dangling", "through/file", "hard", "fifo", "folder", "plain/file", "locked/old"]
    fill(folder, dict.fromkeys(names, "ours"), {})
    assert [(folder / name).read_text() for name in names] == ["ours"] * len(names)
    assert (tree(outside), (outside / "file").read_text()) == (["file"], "kept")
