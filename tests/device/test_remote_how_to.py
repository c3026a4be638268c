"""The curl recipe of the docs, run word for word."""

import re
import shutil
import subprocess
from pathlib import Path

import pytest

from tests.device.test_daemon import daemon
from tests.support.cli import numbered_cases

PAGE = Path(__file__).parents[2] / "docs" / "remote.md"


@pytest.mark.skipif(not (shutil.which("curl") and shutil.which("jq")), reason="needs curl and jq")
@pytest.mark.parametrize(("answer", "code"), [("0", 0), ("wrong", 1)])
def test_ci_can_gate_with_curl_alone_and_a_repeated_job_pays_once(cli, agent, answer, code):
    (recipe,) = [block for block in re.findall(r"```sh\n(.*?)```", PAGE.read_text(), re.DOTALL) if "curl" in block]
    agent.answer = lambda *_: answer
    daemon(cli, agent, "--label", "os=linux")
    cli.suite(target=cli.name, cases=numbered_cases(1))
    for _ in range(2):
        job = subprocess.run(["sh", "-c", recipe], cwd=cli.project, env=cli.env | {"JOB_ID": cli.name}, timeout=120)
        assert job.returncode == code
    assert len(agent.bodies) == 1
