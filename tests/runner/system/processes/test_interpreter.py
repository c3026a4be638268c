import sys
from pathlib import Path

import pytest

from housecall.errors import UsageError
from housecall.system.processes.python.child import find_interpreter


def environment(folder):
    (folder / "bin").mkdir(parents=True)
    (folder / "pyvenv.cfg").touch()
    (folder / "bin/python").symlink_to(sys.executable)
    return folder / "bin/python"


def test_each_source_wins_over_those_after_it(tmp_path):
    env = {}
    assert find_interpreter(tmp_path, env).path == Path(sys.executable)
    for variable, name, how in [
        ("CONDA_PREFIX", "conda", "CONDA_PREFIX"),
        ("VIRTUAL_ENV", "active", "VIRTUAL_ENV"),
        (None, "venv", "project's venv"),
        (None, ".venv", "project's .venv"),
        ("HOUSECALL_PYTHON", "chosen", "HOUSECALL_PYTHON"),
    ]:
        python = environment(tmp_path / name)
        if variable:
            env[variable] = str(tmp_path / name)
        found = find_interpreter(tmp_path, env)
        assert found.path == python
        assert how in found.how


def test_parents_count_up_to_the_repositorys_root_and_no_further(tmp_path):
    project = tmp_path / "repository/services/agent"
    project.mkdir(parents=True)
    environment(tmp_path / ".venv")
    assert find_interpreter(project, {}).path == Path(sys.executable)
    (tmp_path / "repository/.git").mkdir()
    assert find_interpreter(project, {}).path == Path(sys.executable)
    python = environment(tmp_path / "repository/.venv")
    assert find_interpreter(project, {}).path == python


@pytest.mark.parametrize("value", ["python", "tools/bin/python", "tools"])
def test_the_override_may_be_a_name_a_relative_path_or_an_environment(tmp_path, value):
    python = environment(tmp_path / "tools")
    assert find_interpreter(tmp_path, {"HOUSECALL_PYTHON": value, "PATH": str(python.parent)}).path == python


@pytest.mark.parametrize("value", ["gone/python", "no-such-python", ".venv/pyvenv.cfg", "~nobody-at-all/python"])
def test_a_broken_override_is_never_passed_over(tmp_path, value):
    environment(tmp_path / ".venv")
    with pytest.raises(UsageError, match=f'HOUSECALL_PYTHON is "{value}"'):
        find_interpreter(tmp_path, {"HOUSECALL_PYTHON": value})


def test_a_project_environment_whose_python_is_gone_is_reported(tmp_path):
    environment(tmp_path / ".venv").unlink()
    with pytest.raises(UsageError, match="has no working bin/python"):
        find_interpreter(tmp_path, {})
