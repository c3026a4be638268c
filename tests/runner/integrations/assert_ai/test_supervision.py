"""What the runner does around the harness, shown with a stand-in harness through a real lease."""

import json
import signal
import socket

import psutil
import pytest
from aiohttp import web
from yarl import URL

from tests.runner.integrations.assert_ai.support import artifacts, daemon, ended, order, queue, stand_in_environment
from tests.support.agent import Agent
from tests.support.scripted_model import KEY, refusing_url
from tests.support.threaded import eventually


@pytest.fixture(autouse=True)
def started(cli, scripted):
    """Gives what the stand-in harness noted as it started."""
    record = cli.root / "record.jsonl"
    python = stand_in_environment(cli.root / "stand-in")
    cli.env |= {"HOUSECALL_EVAL_PYTHON": str(python), "STAND_IN_RECORD": str(record)}
    return lambda: json.loads(record.read_text()) if record.exists() else None


def is_gone(harness):
    with socket.socket() as probe:
        closed = probe.connect_ex(("127.0.0.1", URL(harness["endpoint"]).port)) != 0
    return closed and not psutil.pid_exists(harness["pid"])


def test_it_reaches_a_python_function_from_the_scratch_folder_and_no_secret_leaves(cli, shared_api, started):
    cli.write("shop.py", "def reply(message):\n    return f'Hello, {message}'\n")
    path = queue(shared_api, cli)
    daemon(cli, "py:shop:reply", "--once").wait(0)
    run = ended(shared_api, path)
    assert [result["output"] for result in run["results"]] == [f"Hello, test_case_00000{n}" for n in (1, 2, 3)]
    assert run["gate"]["passed"]
    assert started()["cwd"].startswith(str(cli.home))
    assert [path.name for path in cli.project.iterdir() if path.name != "__pycache__"] == ["shop.py"]
    row = json.loads(artifacts(shared_api, path)["scores.jsonl"].splitlines()[0])
    assert (row["key"], row["target"]) == ("[redacted]", "shop")


@pytest.mark.parametrize(
    ("fault", "said", "passed"),
    [("crash", "exited with code 7", 1), ("hang", "did nothing for 4 s", 1), ("idle", "scored no case", 0)],
)
def test_a_harness_that_goes_wrong_fails_the_run_and_keeps_its_results(
    cli, shared_api, agent, started, fault, said, passed
):
    path = queue(shared_api, cli)
    daemon(cli, agent.chat, env={"STAND_IN": fault, "HOUSECALL_EVAL_STALL_SECONDS": "4"})
    run = ended(shared_api, path)
    assert run["status"] == "failed" and said in run["error"]
    assert ("last words, with [redacted]" in run["error"]) == bool(passed) and KEY not in run["error"]
    assert (run["summary"]["passed"], run["summary"]["unscored"]) == (passed, 3 - passed)
    assert is_gone(started())


def test_progress_and_files_arrive_while_it_runs_and_a_cancel_ends_it(cli, shared_api, agent, started):
    path = queue(shared_api, cli)
    daemon(cli, agent.chat, env={"STAND_IN": "hang"})
    eventually(lambda: "scores.jsonl" in artifacts(shared_api, path))
    expected = {"stage": "judge", "cases_done": 1, "cases_total": 3, "activity": []}
    eventually(lambda: shared_api.get(path)["progress"] == expected)
    assert not is_gone(started())
    assert shared_api.post(f"{path}/cancel")["summary"]["passed"] == 1
    eventually(lambda: is_gone(started()))


def test_an_agent_that_is_never_reached_stops_the_run_and_is_not_blamed(cli, shared_api):
    path = queue(shared_api, cli, prompts=20)
    with refusing_url() as url:
        daemon(cli, f"{url}/chat")
        run = ended(shared_api, path)
    assert run["error"].startswith("cases_did_not_reach_the_agent")
    assert (run["summary"]["errors"], run["summary"]["unscored"]) == (0, 20)


def test_a_run_in_which_every_call_fails_says_what_the_agent_answered(cli, shared_api, agent):
    agent.answer = lambda body, request: web.Response(status=500, text="out of stock")
    path = queue(shared_api, cli)
    daemon(cli, agent.chat)
    error = ended(shared_api, path)["error"]
    assert "3 calls to the agent failed" in error and "out of stock" in error


def test_a_missing_key_is_found_before_the_harness_starts(cli, shared_api, agent, started):
    path = queue(shared_api, cli, judge_model="groq/any")
    daemon(cli, agent.chat)
    assert "GROQ_API_KEY" in ended(shared_api, path)["error"]
    assert started() is None


def test_a_runner_with_a_broken_override_says_so_and_is_not_offered_the_run(cli, shared_api, agent):
    path = queue(shared_api, cli)
    runner = daemon(cli, agent.chat, env={"HOUSECALL_EVAL_PYTHON": "/bin/true"})
    runner.until_it_says("Waiting for")
    assert "HOUSECALL_EVAL_PYTHON" in runner.stderr
    eventually(lambda: "lacks the capability agent_eval_v1" in shared_api.get(path)["waiting"])
    shared_api.post(f"{path}/cancel")


def test_a_token_runs_it_and_a_missing_key_does_not_cost_the_token(cli, shared_api, agent):
    token = shared_api.post("/eval-sessions", order(shared_api, cli))["token"]
    refused = cli("run", "--token", token, "--target", agent.chat, code=2, env={"OPENAI_API_KEY": ""})
    assert "OPENAI_API_KEY" in refused.stderr and not agent.bodies
    run = cli("run", "--resume", "--json").run
    assert (run["engine"], run["summary"]["passed"]) == ("assert-ai", 3)


@pytest.mark.long
def test_a_resumed_run_is_handed_back_with_its_files_if_the_agent_is_not_back_yet(cli):
    # The runner waits two thirds of a lease before each time that it hands the run back.
    api = cli.serve(HOUSECALL_LEASE_SECONDS="9", HOUSECALL_MAX_FRUITLESS_ATTEMPTS="2")
    cli.env |= api.env
    with Agent() as agent:
        agent.hold = lambda body: len(agent.bodies) == 2
        path = queue(api, cli)
        first = daemon(cli, agent.chat)
        eventually(lambda: agent.held)
        first.signal(signal.SIGTERM)
        first.wait()
    with refusing_url() as url:
        assert "cases_did_not_reach_the_agent" in daemon(cli, f"{url}/chat", "--once").wait(3).stderr
    second = api.get(f"{path}/attempts")["items"][1]
    assert second["ending"] == "released" and "cases_did_not_reach_the_agent" in second["reason"]
    (kept,) = cli.home.glob("runners/*/*/assert-ai/artifacts/results/*/*/scores.jsonl")
    assert len(kept.read_text().splitlines()) == 1


def test_doctor_says_which_version_it_found_and_how(cli):
    def finding(code, **env):
        checks = cli("doctor", "--target", "cmd:cat", "--json", code=code, env=env).report["checks"]
        return next(check["detail"] for check in checks if check["check"] == "assert-ai")

    assert "assert-ai 0.3.0" in finding(0) and "named by HOUSECALL_EVAL_PYTHON" in finding(0)
    assert "cannot import assert-ai" in finding(1, HOUSECALL_EVAL_PYTHON="/bin/true")
