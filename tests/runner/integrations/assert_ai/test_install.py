"""Finding a Python that has assert-ai. The environments here hold the stand-in harness."""

import sys

import pytest

from housecall.errors import UsageError
from housecall.integrations.assert_ai.install import NotInstalled, find_install
from tests.runner.integrations.assert_ai.support import program, stand_in_environment


async def test_the_override_comes_first_then_the_project_then_uv_then_python3(tmp_path):
    project, programs = tmp_path / "project", tmp_path / "bin"
    own = stand_in_environment(project / ".venv", "2.0")
    named, of_uv, on_path = (stand_in_environment(tmp_path / v, v) for v in ("1.0", "3.0", "4.0"))
    stand_in_uv = f'[ "$2" = --no-sync ] || exit 1; while [ "$1" != python ]; do shift; done; shift; exec {of_uv} "$@"'
    program(programs / "uv", stand_in_uv)
    program(programs / "python3", f'exec {on_path} "$@"')
    (project / "uv.lock").touch()
    env = {"PATH": str(programs)}

    found = [await find_install(project, env | {"HOUSECALL_EVAL_PYTHON": str(named)}), await find_install(project, env)]
    next((project / ".venv").glob("lib/*/site-packages/assert_ai/cli.py")).write_text("import missing_dependency")
    found.append(await find_install(project, env))
    (project / "uv.lock").unlink()
    found.append(await find_install(project, env))

    assert [install.python for install in found] == [named, own, of_uv, on_path]
    assert [install.version for install in found] == ["1.0", "2.0", "3.0", "4.0"]
    assert "uv run --no-sync" in str(found[2]) and "tested with 0.3.0" in str(found[2])


@pytest.mark.parametrize(
    ("script", "why"),
    [
        ("exit 0", "did not run the Python code"),
        ('echo "$@"; echo "$3" \'["python", "0.3.0"]\'', "did not run the Python code"),
        (f'exec {sys.executable} "$@"', "No module named 'assert_ai'"),
        (None, "not a program"),
    ],
)
async def test_a_broken_override_is_never_passed_over(tmp_path, script, why):
    stand_in_environment(tmp_path / ".venv")
    named = program(tmp_path / "python", script) if script else tmp_path / "nothing"
    with pytest.raises(UsageError, match=why) as refusal:
        await find_install(tmp_path, {"HOUSECALL_EVAL_PYTHON": str(named)})
    assert not isinstance(refusal.value, NotInstalled)


async def test_a_folder_of_that_name_in_the_project_is_no_install_and_is_not_run(tmp_path):
    (tmp_path / "assert_ai").mkdir()
    (tmp_path / "assert_ai" / "cli.py").write_text("open('ran', 'w')")
    with pytest.raises(NotInstalled, match=r"pip install assert-ai==0\.3\.0"):
        await find_install(tmp_path, {"PATH": ""})
    assert not (tmp_path / "ran").exists()
