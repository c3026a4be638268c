import asyncio
import os
import signal
import subprocess
import sys
import threading
import time
from collections import Counter
from pathlib import Path

import psutil
import pytest

from housecall import evaluate, evaluate_async
from tests.support.cli import numbered_cases


def ours():
    return [thread.name for thread in threading.enumerate() if thread.name.startswith("housecall")]


def test_a_timeout_signals_the_function_and_stops_one_that_does_not_listen(here):
    ended = {}

    async def sleeps(context):
        try:
            await asyncio.Event().wait()
        finally:
            ended["async"] = context.cancelled.is_set()

    def target(message, context):
        if message == "async":
            return sleeps(context)
        try:
            while message == "deaf":
                time.sleep(0.01)
            return message if message == "quick" else context.cancelled.wait(60) and "late"
        finally:
            ended[message] = context.cancelled.is_set()

    cases = [{"id": name, "input": name} for name in ("quick", "listens", "deaf", "async")]
    report = evaluate({"timeout": 1.5, "cases": cases}, target, [lambda answer: True])
    assert [(r.error or r.output).partition(":")[0] for r in report.results] == ["quick", *["Timeout"] * 3]
    assert ended == {"quick": False, "listens": True, "deaf": True, "async": True}
    assert ours() == []


def test_ctrl_c_leaves_nothing_running_and_resuming_repeats_only_what_was_in_flight(here):
    here.write("checks.py", "def fine(answer): return True")
    checks = [{"type": "python", "function": "checks:fine"}]
    suite = {"name": here.name, "concurrency": 1, "cases": numbered_cases(4), "checks": checks}
    calls, heard, handler = Counter(), [], signal.getsignal(signal.SIGINT)
    children = set(psutil.Process().children(recursive=True))

    def target(message, context):
        calls[message] += 1
        if message == "question 2" and not heard:
            (context.output_dir / "draft.txt").write_text("half")
            os.kill(os.getpid(), signal.SIGINT)
            heard.append((context.cancelled.wait(60), context.output_dir))
        return message

    with pytest.raises(KeyboardInterrupt):
        evaluate(suite, target)
    ((was_told, folder),) = heard
    assert was_told and not os.path.lexists(folder)
    assert (ours(), signal.getsignal(signal.SIGINT)) == ([], handler)
    assert set(psutil.Process().children(recursive=True)) <= children
    assert "resume=True" in here("run", "--resume", code=2).stderr

    report = evaluate(suite, target, resume=True)
    assert (report.passed, len(report.results), report.runs[0].attempt) == (True, 4, 2)
    assert calls == {"question 0": 1, "question 1": 1, "question 2": 2, "question 3": 1}


TERMINATED = """
import os, signal, housecall

def target(message, context):
    print(context.output_dir, flush=True)
    os.kill(os.getpid(), signal.SIGTERM)
    context.cancelled.wait(60)

housecall.evaluate({"cases": [{"input": "hi", "expected": "hi"}]}, target)
"""


def test_sigterm_removes_the_trials_folder_and_still_ends_the_process(here):
    done = subprocess.run([sys.executable, "-c", TERMINATED], capture_output=True, text=True, timeout=120, check=False)
    folder = Path(done.stdout.strip())
    assert (done.returncode, folder.is_absolute(), folder.exists()) == (-signal.SIGTERM, True, False)
    assert "resume=True" in done.stderr


async def test_cancelling_the_awaited_form_ends_its_calls_before_it_returns(here):
    began, ended = asyncio.Event(), []

    async def target(message):
        began.set()
        try:
            await asyncio.Event().wait()
        finally:
            ended.append(message)

    task = asyncio.create_task(evaluate_async({"cases": numbered_cases(1)}, target))
    await began.wait()
    task.cancel()
    with pytest.raises(asyncio.CancelledError):
        await task
    assert (ended, ours()) == (["question 0"], [])
