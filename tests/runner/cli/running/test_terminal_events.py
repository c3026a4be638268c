"""What a shell can do to a run: pause it, close its terminal, or start it without a standard stream."""

import json
import os
import pty
import signal
import subprocess
import time

import pytest

from tests.support.cli import HOUSECALL, numbered_cases
from tests.support.threaded import eventually


@pytest.mark.parametrize("kind", ["http", "cmd"])
def test_a_timeout_counts_against_the_agent_unless_the_runner_was_paused(cli, agent, kind):
    agent.hold = lambda body: True
    started = cli.root / "started"
    target = agent.chat if kind == "http" else f"cmd:touch {started}; sleep 600"
    command = cli.start("run", cli.suite(target=target, cases=numbered_cases(2), concurrency=1, timeout=3), "--json")
    eventually(lambda: agent.held or started.exists())
    command.signal(signal.SIGSTOP)
    time.sleep(3)
    command.signal(signal.SIGCONT)
    paused, slow = command.wait(3).run["results"]
    agent.let_go()
    assert (paused["outcome"], slow["outcome"]) == ("unscored", "error")
    assert paused["error"].startswith("The runner was paused") and slow["error"].startswith("Timeout")


def test_a_terminal_that_is_closed_loses_no_answer_in_flight(cli, agent):
    agent.hold = lambda body: True
    suite = cli.suite(target=agent.chat, cases=numbered_cases(6), concurrency=2)
    window, terminal = pty.openpty()
    streams = dict.fromkeys(("stdin", "stdout", "stderr"), terminal)
    with subprocess.Popen([HOUSECALL, "run", suite], cwd=cli.project, env=cli.env, **streams) as process:
        try:
            eventually(lambda: agent.held == 2)
            os.close(terminal)
            os.close(window)
            for _ in range(2):
                process.send_signal(signal.SIGHUP)
                time.sleep(0.2)
            agent.let_go()
            assert process.wait(150) == 130
        finally:
            process.kill()
    assert cli("run", "--resume", "--json").run["summary"]["passed"] == 6
    assert len(agent.bodies) == 6


def test_a_run_under_nohup_outlives_its_terminal(cli, agent):
    agent.hold = lambda body: True
    suite = cli.suite(target=agent.chat, cases=numbered_cases(3), concurrency=1)
    argv = ["nohup", HOUSECALL, "run", suite, "--json"]
    with subprocess.Popen(argv, cwd=cli.project, env=cli.env, stdout=subprocess.PIPE) as process:
        try:
            eventually(lambda: agent.held)
            process.send_signal(signal.SIGHUP)
            agent.let_go()
            assert json.loads(process.communicate(timeout=150)[0])["runs"][0]["summary"]["passed"] == 3
        finally:
            process.kill()


def test_closed_standard_streams_do_not_change_the_exit_code(cli, agent):
    suite = cli.suite(target=agent.chat, cases=numbered_cases(1))
    argv = ["sh", "-c", '"$@" <&- >&- 2>&-', "sh", HOUSECALL, "run", suite, "--output", "report.json"]
    assert subprocess.run(argv, cwd=cli.project, env=cli.env, timeout=150).returncode == 0
    assert json.loads((cli.project / "report.json").read_text())["runs"][0]["summary"]["passed"] == 1
