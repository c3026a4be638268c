import asyncio
import os
import sys
import tracemalloc

from housecall.protocol.limits import MIB
from housecall.protocol.text import CUT
from housecall.system.processes import child as child_module
from housecall.system.processes.child import run_to_completion
from tests.runner.system.processes.support import Marked


async def run(command, folder, **options):
    return await run_to_completion(
        command, cwd=folder, **{"env": os.environ, "timeout": 60, "max_stdout": 4 * MIB, **options}
    )


async def test_one_line_of_megabytes_goes_in_and_comes_out_whole(tmp_path):
    line = b"x" * 4 * MIB
    finished = await run("cat", tmp_path, stdin=line)
    assert (finished.returncode, finished.overflowed, finished.stdout == line) == (0, False, True)


async def test_a_child_need_not_read_its_input(tmp_path):
    finished = await run("echo done", tmp_path, stdin=b"x" * MIB)
    assert (finished.returncode, finished.stdout) == (0, b"done\n")


async def test_a_child_that_waits_on_stdin_gets_the_end_of_it(tmp_path):
    assert (await run("cat; echo after", tmp_path)).stdout == b"after\n"


async def test_a_flood_on_stderr_takes_bounded_memory_and_keeps_the_true_last_lines(tmp_path):
    flood = "import os\nfor _ in range(1000): os.write(2, b'noise\\n' * 10_000)\nos.write(2, b'the cause\\n')"
    tracemalloc.start()
    try:
        finished = await run([sys.executable, "-c", flood], tmp_path)
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert finished.stderr == CUT + "\nnoise" * 19 + "\nthe cause"
    assert peak < 6 * MIB  # a tenth of what was written


async def test_too_much_output_ends_the_child_without_waiting_for_the_timeout(tmp_path):
    marked = Marked()
    finished = await run("yes; sleep 600", tmp_path, env=marked.env, timeout=600, max_stdout=1000)
    assert (finished.overflowed, finished.timed_out, finished.stdout) == (True, False, b"")
    assert marked.living() == []


async def test_a_timeout_ends_the_child_even_while_it_floods(tmp_path):
    marked = Marked()
    finished = await run("yes >&2", tmp_path, env=marked.env, timeout=0.2)
    assert finished.timed_out
    assert marked.living() == []


async def test_a_grandchild_that_holds_stdout_is_waited_for_briefly_and_then_killed(tmp_path):
    marked = Marked()
    command = "(trap 'echo dying; exit' TERM; sleep 600 & wait) & echo answer"
    finished = await run(command, tmp_path, env=marked.env, timeout=600)
    assert (finished.returncode, finished.stdout) == (0, b"answer\n")
    assert marked.living() == []


async def test_output_still_passing_through_a_filter_is_not_lost(tmp_path, monkeypatch):
    monkeypatch.setattr(child_module, "DRAIN_SECONDS", 30)
    assert (await run("(sleep 0.1; echo late) &", tmp_path)).stdout == b"late\n"


async def test_many_children_at_once_each_get_their_own_input_and_code(tmp_path):
    results = await asyncio.gather(*(run(f"cat; exit {n}", tmp_path, stdin=b"%d" % n) for n in range(40)))
    assert [(result.returncode, int(result.stdout)) for result in results] == [(n, n) for n in range(40)]
