"""Installed outside the checkout, Housecall runs its example suite."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]

pytestmark = [pytest.mark.slow, pytest.mark.timeout(600)]


def run(*argv, **options):
    done = subprocess.run([*map(str, argv)], capture_output=True, text=True, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


@pytest.fixture
def source(tmp_path):
    """The working tree, as a repository of its own."""
    copy = tmp_path / "source"
    copy.mkdir()
    for name in ("pyproject.toml", "README.md", ".gitignore"):
        shutil.copy(ROOT / name, copy)
    for name in ("app", "runner", "migrations"):
        shutil.copytree(ROOT / name, copy / name)
    return copy


def as_wheel(source):
    run(sys.executable, "-m", "build", "--outdir", source / "dist", source)
    return next((source / "dist").glob("*.whl"))


def as_git_url(source):
    if not shutil.which("git"):
        pytest.skip("git is not installed")
    git = [
        "git",
        "-C",
        source,
        "-c",
        "user.name=test",
        "-c",
        "user.email=test@example.com",
        "-c",
        "commit.gpgsign=false",
    ]
    run(*git, "init")
    run(*git, "add", ".")
    run(*git, "commit", "-m", "Snapshot")
    return f"git+file://{source}"


@pytest.mark.parametrize("package", [as_wheel, as_git_url])
def test_an_installed_copy_runs_the_example_suite(tmp_path, source, package):
    venv = tmp_path / "venv"
    run(sys.executable, "-m", "venv", "--without-pip", venv)
    pip = [sys.executable, "-m", "pip", "--python", venv / "bin/python"]
    run(*pip, "install", "--no-compile", "--constraint", ROOT / "constraints.txt", package(source))
    shutil.rmtree(source)
    project = shutil.copytree(ROOT / "examples/faq", tmp_path / "project")
    (project / "app.py").write_text("raise SystemExit('a project may have its own app module')")
    options = {"cwd": project, "env": {"PATH": os.environ["PATH"], "HOUSECALL_HOME": str(tmp_path / "home")}}

    assert "3 passed, 0 failed" in run(venv / "bin/housecall", "run", "suite.yaml", **options)
    assert "5 passed, 1 failed" in run(venv / "bin/housecall", "demo", **options)
    migrations = list(venv.glob("lib/*/site-packages/housecall_server/migrations/versions/*.py"))
    assert len(migrations) == len(list(ROOT.glob("migrations/versions/*.py"))) > 0
