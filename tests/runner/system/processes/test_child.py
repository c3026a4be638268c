import asyncio
import os
import signal
import sys

import psutil
import pytest

from housecall.errors import UsageError
from housecall.protocol.text import CUT
from housecall.system.processes import child as child_module
from housecall.system.processes import process_group as family
from housecall.system.processes import process_group as group
from housecall.system.processes.child import CannotStart, start_child
from housecall_server.core.settings import Settings
from tests.runner.system.processes.support import Marked, eventually, open_files, said

STUBBORN = "trap '' TERM; sleep 600 & echo ready; wait"


@pytest.fixture
def marked():
    marked = Marked()
    yield marked
    for process in marked.living():
        process.kill()


@pytest.fixture(params=["with /proc", "without /proc"])
def any_platform(request, monkeypatch):
    if request.param == "without /proc":
        for module in (family, group):
            monkeypatch.setattr(module, "can_trace", lambda: False)


async def test_a_child_that_ignores_sigterm_is_killed_with_its_grandchild(tmp_path, marked, any_platform):
    async with start_child(STUBBORN, cwd=tmp_path, env=marked.env, grace=0.1) as child:
        await said(child, "ready")
        await eventually(lambda: len(marked.living()) == 2)
    assert await child.wait() == -signal.SIGKILL
    await eventually(lambda: not marked.living())


async def test_a_grandchild_may_tidy_up_after_its_parent_has_gone(tmp_path, marked, any_platform):
    tidy = "(trap 'sleep 0.1; touch tidied; exit' TERM; echo ready; while :; do sleep 0.05; done) & wait"
    async with start_child(tidy, cwd=tmp_path, env=marked.env, grace=30) as child:
        await said(child, "ready")
    assert (tmp_path / "tidied").exists()


async def test_a_stopped_child_still_gets_to_act_on_sigterm(tmp_path, marked):
    async with start_child("trap 'exit 7' TERM; kill -STOP $$", cwd=tmp_path, env=marked.env, grace=30) as child:
        await eventually(lambda: psutil.Process(child.pid).status() == psutil.STATUS_STOPPED)
    assert child.returncode == 7


async def test_wait_does_not_wait_for_a_grandchild_that_holds_the_pipes(tmp_path, marked):
    async with start_child("sleep 600 & exit 4", cwd=tmp_path, env=marked.env) as child:
        assert await child.wait() == 4
        await eventually(marked.living)
    assert marked.living() == []


@pytest.mark.parametrize("leave", ["os.setpgid(0, 0)", "os.setsid()"])
@pytest.mark.parametrize("shell", ['exec "$@"', '"$@"; true'], ids=["child", "grandchild"])
async def test_a_process_that_leaves_the_group_is_ended_too(tmp_path, marked, leave, shell):
    code = f"import os, signal, time; {leave}; signal.signal(15, signal.SIG_IGN); os.fork(); print('ready'); "
    argv = ["sh", "-c", shell, "sh", sys.executable, "-uc", code + "time.sleep(600)"]
    async with start_child(argv, cwd=tmp_path, env=marked.env, grace=0.1) as child:
        await said(child, "ready")
    assert marked.living() == []


async def test_processes_born_during_a_cancel_do_not_survive_it(tmp_path, marked):
    forking = (
        "trap 'for i in 1 2 3 4 5 6 7 8; do sleep 600 & sleep 0.02; done; wait' TERM; echo ready; sleep 600 & wait"
    )
    ready = asyncio.Event()

    async def run():
        async with start_child(forking, cwd=tmp_path, env=marked.env, grace=0.1, on_stdout=lambda _: ready.set()) as c:
            await c.wait()

    task = asyncio.create_task(run())
    await ready.wait()
    task.cancel()
    with pytest.raises(asyncio.CancelledError):
        await task
    assert marked.living() == []


async def test_cleanup_survives_being_cancelled_again_and_again(tmp_path, marked):
    ready = asyncio.Event()

    async def run():
        async with start_child(STUBBORN, cwd=tmp_path, env=marked.env, grace=600, on_stdout=lambda _: ready.set()) as c:
            await c.wait()

    task = asyncio.create_task(run())
    await ready.wait()
    while task.cancel():
        await asyncio.sleep(0)
    assert task.cancelled()
    assert marked.living() == []


@pytest.mark.parametrize("leave", ["pass", "os.setsid()"])
async def test_children_die_with_a_runner_that_is_killed(tmp_path, marked, leave):
    agent = f"import os, time; {leave}; os.fork(); open('ready', 'w'); time.sleep(600)"
    runner = f"""
import asyncio, os, pathlib, sys
from housecall.system.processes.child import start_child
async def main():
    async with start_child([sys.executable, "-c", {agent!r}], cwd=pathlib.Path(), env=os.environ) as child:
        await child.wait()
asyncio.run(main())
"""
    process = await asyncio.create_subprocess_exec(sys.executable, "-c", runner, cwd=tmp_path, env=marked.env)
    await eventually((tmp_path / "ready").exists)
    assert len(marked.living()) == 3
    process.kill()
    await process.wait()
    await eventually(lambda: not marked.living())


async def test_no_id_is_signalled_after_it_could_have_been_reused(tmp_path, monkeypatch):
    owned, kill = [], os.kill

    def watched_kill(target, number):
        if number:  # psutil itself probes with signal 0
            owned.append(psutil.pid_exists(abs(target)) and psutil.Process(abs(target)).ppid() == os.getpid())
        kill(target, number)

    async with start_child("true", cwd=tmp_path, env=os.environ) as child:
        await child.wait()
        monkeypatch.setattr(os, "kill", watched_kill)
    assert owned and all(owned)


async def test_nothing_is_left_open_or_unreaped(tmp_path):
    me = psutil.Process()
    before = open_files(), me.children()
    async with start_child("cat", cwd=tmp_path, env=os.environ, stdin=b"x", log=tmp_path / "log"):
        pass
    with pytest.raises(CannotStart, match="Could not start no-such-program: No such file") as refusal:
        async with start_child(["no-such-program"], cwd=tmp_path, env=os.environ, stdin=b"x"):
            pass
    assert not refusal.value.shortage
    assert (open_files(), me.children()) == before


async def test_a_child_gets_no_housecall_credential(tmp_path):
    secrets = {
        "HOUSECALL_API_KEY": "one",
        "HOUSECALL_SECRET_KEY": "two",
        "HOUSECALL_DATABASE_URL": "three",
        "housecall_storage_url": "four",
        "COPY": "hc_live_abc",
        "HEADER": "Bearer hcr_abc",
        "LINK": "http://127.0.0.1/join/hcev_" + "a" * 32,
    }
    of_the_server = [name for name, field in Settings.model_fields.items() if "SecretStr" in str(field.annotation)]
    assert "fallback_secret_key" in of_the_server
    secrets |= {f"HOUSECALL_{name.upper()}": "five" for name in of_the_server}
    kept = {"PATH": "/usr/bin:/bin:/opt/hcr_tools/bin", "OPENAI_API_KEY": "sk-x", "HOUSECALL_URL": "http://127.0.0.1"}
    async with start_child(["env"], cwd=tmp_path, env=secrets | kept) as child:
        await child.wait()
    assert dict(line.split("=", 1) for line in child.stdout.last_lines().split("\n")) == kept


async def test_the_log_gets_both_streams_privately_and_stops_at_its_limit(tmp_path, monkeypatch):
    monkeypatch.setattr(child_module, "MAX_LOG_BYTES", 1024)
    log = tmp_path / "logs" / "agent.log"
    talker = "echo out; echo err >&2; while [ ! -e go ]; do sleep 0.01; done; seq 5000"
    async with start_child(talker, cwd=tmp_path, env=os.environ, log=log) as child:
        await eventually(lambda: sorted(log.read_text().split()) == ["err", "out"])
        (tmp_path / "go").touch()
        await child.wait()
    assert log.read_bytes()[1024:].decode() == f"{CUT}\nThe log stops here, at 1 KiB.\n"
    assert log.stat().st_mode & 0o777 == 0o600
    assert child.stdout.last_lines(2) == f"{CUT}\n4999\n5000"


async def test_a_tail_that_was_cut_says_so_and_starts_on_a_whole_character(tmp_path):
    argv = [sys.executable, "-c", "import os; os.write(1, '€'.encode() * 20_000)"]
    async with start_child(argv, cwd=tmp_path, env=os.environ) as child:
        await child.wait()
    assert child.stdout.last_lines(limit=10**6) == CUT + "€" * (child_module.TAIL_BYTES // 3)


async def test_windows_is_told_what_to_do(tmp_path, monkeypatch):
    monkeypatch.setattr(child_module, "os", type("os", (), {"name": "nt"}))
    with pytest.raises(UsageError, match="WSL"):
        async with start_child("true", cwd=tmp_path, env={}):
            pass
