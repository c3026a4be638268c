import os
import shutil
import socket
import subprocess
import sys
from pathlib import Path

import pytest

from housecall.evidence.workspaces.workspace import fill
from housecall.system.processes.child import run_to_completion
from housecall.system.processes.sandbox import UNCONFINED, find_sandbox
from tests.runner.evidence.workspaces.support import environment, sandbox_hiding
from tests.runner.system.processes.support import Marked

SYSTEM = "/usr/bin:/bin"


@pytest.fixture
def work(tmp_path):
    (tmp_path / "work").mkdir()
    return tmp_path / "work"


async def printed(sandbox, command, cwd, env=None, timeout=60, **paths):
    env = env or environment()
    wrapped = sandbox.wrap(command, cwd=cwd, env=env, **paths)
    finished = await run_to_completion(wrapped, cwd=cwd, env=env, timeout=timeout, max_stdout=100_000)
    assert not finished.stderr.startswith("bwrap:"), finished.stderr
    return finished.stdout.decode().split()


def existing(*paths):
    return "; ".join(f"test -e '{path}' && echo '{Path(path).name}'" for path in paths)


def path_with(*folders):
    return os.pathsep.join([*map(str, folders), str(Path(shutil.which("bwrap") or "/bin/x").parent), SYSTEM])


async def test_without_a_working_bubblewrap_nothing_is_called_confined(tmp_path):
    missing = await find_sandbox({"PATH": str(tmp_path)}, hidden=[])
    fill(tmp_path, {"bwrap": "#!/bin/sh\necho 'bwrap: No permissions to create a namespace' >&2; exit 1"}, {})
    broken = await find_sandbox({"PATH": str(tmp_path)}, hidden=[])
    assert (missing.confined, broken.confined, UNCONFINED.confined) == (False, False, False)
    assert missing.why_not == "bubblewrap (bwrap) is not installed"
    assert broken.why_not.endswith("No permissions to create a namespace")
    assert broken.wrap("ls", cwd=tmp_path, env={}) == "ls"


@pytest.mark.outside
async def test_only_its_own_folders_keep_what_it_writes(tmp_path, work):
    fill(tmp_path, {"home/.ssh/key": "k", "out/old": "", "given/file": "given", "beside": ""}, {})
    env = environment(HOME=str(tmp_path / "home"), TMPDIR="/nowhere")
    sandbox = await sandbox_hiding(env=env)
    paths = {"writable": [tmp_path / "out"], "readable": [tmp_path / "given"]}
    tries = "for f in a ../out/b ~/c $TMPDIR/d ../given/e; do touch $f && basename $f; done; cat ../given/file"
    assert await printed(sandbox, tries, work, env, **paths) == ["a", "b", "c", "d", "given"]
    looks = existing("a", "../out/b", tmp_path / "home/c", "/tmp/d", tmp_path / "home/.ssh", tmp_path / "beside")
    assert await printed(sandbox, looks, work, env, **paths) == ["a", "b"]
    assert not (tmp_path / "home/c").exists()


@pytest.mark.outside
async def test_it_has_no_capability_no_terminal_no_sight_of_us_and_a_read_only_system(work):
    command = "grep CapEff /proc/self/status; echo /proc/[0-9]*; test -s /etc/shadow && echo shadow; "
    command += "for f in / /usr /etc; do test -w $f && echo $f; done; stat -c %t:%T /dev/tty /dev/null | uniq | wc -l"
    seen = await printed(await sandbox_hiding(), command, work)
    assert seen == ["CapEff:", "0000000000000000", "/proc/1", "/proc/2", "1"]


@pytest.mark.outside
async def test_it_reaches_a_server_on_loopback(work):
    with socket.create_server(("127.0.0.1", 0)) as server:
        code = f"import socket; socket.create_connection(('localhost', {server.getsockname()[1]})); print('reached')"
        assert await printed(await sandbox_hiding(), [sys.executable, "-c", code], work) == ["reached"]


@pytest.mark.outside
async def test_a_hidden_folder_is_masked_even_inside_the_system_or_a_readable_one(tmp_path, work):
    fill(tmp_path, {"given/open": "", "given/secret/key": "", "given/secret/named": ""}, {})
    given = tmp_path / "given"
    sandbox = await sandbox_hiding(given / "secret", Path("/usr/share"))
    command = "ls /usr/share; " + existing(given / "open", given / "secret/key", given / "secret/named")
    assert await printed(sandbox, command, work, readable=[given, given / "secret/named"]) == ["open", "named"]


@pytest.mark.outside
async def test_a_projects_own_venv_works_and_the_rest_of_the_project_stays_hidden(tmp_path, work):
    project = tmp_path / "project"
    fill(project, {"suite.yaml": "", "scripts/answers": "", "bin/tool": "", "lib/held_out.py": ""}, {})
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", project / ".venv"], check=True)
    fill(next(project.glob(".venv/lib/*/site-packages")), {"installed.py": "print('imported')"}, {})
    env = environment(PATH=path_with(project / ".venv/bin", project, project / "scripts", project / "bin", "."))
    command = f"python -c 'import installed'; ls -A {project}"
    assert await printed(await sandbox_hiding(project, env=env), command, work, env) == ["imported", ".venv"]


@pytest.mark.outside
async def test_tools_under_the_home_work_and_the_credentials_beside_them_stay_hidden(tmp_path, work):
    home, script = tmp_path / "home", "#!/bin/sh\n"
    secrets = [".netrc", ".cargo/credentials.toml", ".local/share/agent/auth.json", ".nvm/other"]
    tools = {
        ".pyenv/shims/py": f"{script}exec {home}/.pyenv/versions/3/bin/py",
        ".pyenv/versions/3/bin/py": f"{script}echo pyenv",
        ".nvm/v22/include/node/node.h": "",
        ".nvm/v22/lib/node_modules/cli/main": f"{script}echo nvm",
        ".cargo/bin/rustup": f"{script}cat ~/.rustup/toolchains/stable",
        ".rustup/toolchains/stable": "rustup\n",
        "conda/conda-meta/history": "",
        "conda/ssl/data": "conda\n",
        "conda/bin/snake": f"{script}cat {home}/conda/ssl/data",
        ".local/share/pipx/1/pyvenv.cfg": "",
        ".local/share/pipx/1/lib/data": "pipx\n",
        ".local/share/pipx/1/bin/app": f"{script}cat {home}/.local/share/pipx/current/lib/data",
        "bin/mine": f"{script}echo mine",
    }
    fill(home, tools | dict.fromkeys(secrets, "secret"), {})
    links = {
        ".nvm/v22/bin/cli": "../lib/node_modules/cli/main",
        ".local/share/pipx/current": "1",
        ".local/bin/app": home / ".local/share/pipx/current/bin/app",
        ".local/bin/loop": "loop",
    }
    for name, target in links.items():
        (home / name).parent.mkdir(exist_ok=True)
        (home / name).symlink_to(target)
    folders = [".pyenv/shims", ".nvm/v22/bin", ".cargo/bin", "conda/bin", ".local/bin", "bin", "", "missing"]
    env = {"HOME": str(home), "PATH": path_with(*(home / folder for folder in folders))}
    sandbox = await sandbox_hiding(home, env=env)  # as when the project is the home itself
    command = "py; cli; rustup; snake; app; mine; " + existing(*(home / name for name in secrets))
    assert await printed(sandbox, command, work, env) == ["pyenv", "nvm", "rustup", "conda", "pipx", "mine"]


@pytest.mark.outside
async def test_a_link_left_in_its_own_folder_opens_nothing_at_the_next_start(tmp_path, work):
    fill(tmp_path, {"secret/key": ""}, {})
    (work / "home").symlink_to(tmp_path / "secret")
    paths = {"writable": [work / "home"], "readable": [work / "home/key"]}
    assert await printed(await sandbox_hiding(), existing(tmp_path / "secret", "."), work, **paths) == []


@pytest.mark.outside
async def test_a_workspace_behind_a_link_keeps_its_name(tmp_path, work):
    (tmp_path / "link").symlink_to(tmp_path)
    await printed(await sandbox_hiding(), f"touch {tmp_path}/link/work/made", tmp_path / "link/work")
    assert (work / "made").exists()


@pytest.mark.outside
@pytest.mark.parametrize(("ending", "timeout"), [("exit 0", 60), ("sleep 600", 3)])
async def test_a_daemon_that_it_starts_is_gone_when_it_ends(work, ending, timeout):
    marked = Marked()
    daemon = "(setsid sh -c 'trap \"\" TERM; touch up; exec sleep 600' >/dev/null 2>&1 &)"
    command = f"{daemon}; until test -e up; do sleep 0.01; done; {ending}"
    await printed(await sandbox_hiding(), command, work, marked.env, timeout)
    assert (work / "up").exists()
    assert marked.living() == []
