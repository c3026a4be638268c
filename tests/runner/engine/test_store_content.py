"""With store_content: false, a marker in the cases and answers reaches nothing that the server keeps."""

import shutil
import sys

from tests.runner.evidence.traces import exporting
from tests.support.cli import Cli

MARKER = "zqmarker"
# It puts the marker into its answer, its log, its workspace, a generated file and its spans.
AGENT = f"""cmd:read said; echo {MARKER} >&2; echo {MARKER} > out; echo {MARKER} > "$HOUSECALL_OUTPUT_DIR/{MARKER}.txt"
printf {MARKER} | {sys.executable} -S "$HOUSECALL_SUITE_DIR/exporting.py" >&2
test "$said" != crash && echo "$said {MARKER}" """


def holders(host, text=MARKER):
    """Which of the server's stores have this text, in a file or in a file's name."""

    def store(path):
        if path.parent == host.root:
            return "log"
        return "database" if ".db" in path.name else "blobs" if "blobs" in path.parts else path.name

    files = (path for path in host.root.rglob("*") if path.is_file())
    return {store(path) for path in files if text.encode() in path.name.encode() + path.read_bytes()}


def test_only_outcomes_scores_and_timings_reach_the_server(alone, scripted, tmp_path_factory):
    scripted.script = lambda call: call.verdicts(f"good {MARKER}" in call.prompt, reason=MARKER)
    shutil.copy(exporting.__file__, alone.project)
    cases = [
        {"id": f"{MARKER}-{said}", "input": said, "expected": MARKER, "tags": [MARKER], "metadata": {MARKER: MARKER}}
        | {"history": [{"role": "user", "content": MARKER}], "setup": {MARKER: MARKER}}
        for said in ("good", "bad", "crash")
    ]
    cases.append({"id": f"{MARKER}-asked", "input": f"good {MARKER}", "expected": MARKER})
    checks = [{"type": "contains", "name": MARKER}, {"type": "criteria", "criteria": [MARKER]}]
    world = {"name": MARKER, "collections": {"notes": [{"id": MARKER}]}}
    keys = {"target": AGENT, "judge": "scripted/a", "cases": cases, "checks": checks, "world": world}
    keys |= {"trace": "required"}
    host = Cli(tmp_path_factory.mktemp("server"))
    try:
        alone.env |= host.serve(HOUSECALL_LOG_LEVEL="debug").env
        done = alone("run", alone.suite(**keys, store_content=False), "--json", code=1)
        outcomes = {name.removeprefix(MARKER): each["outcome"] for name, each in done.results.items()}
        assert outcomes == {"-good": "pass", "-bad": "fail", "-crash": "error", "-asked": "pass"}
        assert done.results[f"{MARKER}-bad"]["score"] == 0.5 and done.results[f"{MARKER}-bad"]["seconds"] > 0
        assert f"{MARKER}-crash, shown here only: CommandFailed" in done.stderr
        assert done.run["summary"]["traces"] is None

        broken = alone.suite("broken.json", **keys | {"target": f"cmd:sh -c {MARKER}"}, store_content=False)
        assert alone("run", broken, "--json", code=3).run["error"].startswith("cases_did_not_reach_the_agent")
        assert "forbids" in alone("run", broken, "--remote", code=2).stderr
        assert holders(host) == set()

        # The search can find what is there: the run's id, and the marker once the suite lets it leave.
        assert holders(host, done.run["id"]) >= {"database", "log"}
        alone("run", alone.suite(**keys), code=1)
        assert holders(host) == {"database", "blobs"} and holders(host, f"heard {MARKER}")
    finally:
        host.close()


def test_neither_a_saved_baseline_nor_a_run_that_is_handed_back_gives_content_away(alone, agent, tmp_path_factory):
    cases = [{"id": f"{MARKER}-{n}", "input": f"{MARKER} {n}"} for n in range(2)]
    keys = {"target": agent.chat, "cases": cases, "checks": [{"type": "contains", "value": "You said"}]}
    private = alone.suite("private.json", **keys, store_content=False)
    alone("run", alone.suite(**keys), "--output", "while-public.json")
    host = Cli(tmp_path_factory.mktemp("server"))
    try:
        alone.env |= host.serve(HOUSECALL_LOG_LEVEL="debug").env
        done = alone("run", private, "--baseline", "while-public.json", "--output", "while-private.json", "--json")
        assert done.run["baseline"]["shared"] == 2
        other = alone.suite("other.json", **keys | {"cases": [{"input": "a"}]})
        assert alone("run", other, "--baseline", "while-private.json", "--json", code=3).run["baseline"]["shared"] == 0

        # It stops after one answer, and when it is resumed the agent does not start.
        alone.write("agent.sh", "#!/bin/sh\necho answer\n").chmod(0o700)
        keys |= {"target": f'cmd:"$HOUSECALL_SUITE_DIR/agent.sh" {MARKER}', "concurrency": 1, "sandbox": "off"}
        stopping = alone.suite("stopping.json", **keys, store_content=False, trace={"required": True, "wait": 0})
        assert "trace_required: the trace is missing" in alone("run", stopping, code=3).stderr
        alone.write("agent.sh", '#!/bin/sh\n"$1"\n')
        assert f"{MARKER}: not found" in alone("run", "--resume", code=3).stderr
        assert holders(host) == set() and holders(host, "cases_did_not_reach_the_agent")
    finally:
        host.close()


def test_the_owner_is_still_warned_that_no_answer_reported_a_tool_call(cli, agent):
    checks = [{"type": "tool_called", "tool": "delete", "times": 0}]
    target = {"url": agent.chat, "events_path": "steps?"}
    done = cli("run", cli.suite(target=target, cases=[{"input": "a"}], checks=checks, store_content=False))
    assert "This run saw no tool call" in done.stderr


def test_stored_answers_can_be_graded_again_by_a_suite_that_stores_nothing(cli, agent):
    keys = {
        "target": agent.chat,
        "cases": [{"id": "own", "input": "a"}],
        "checks": [{"type": "contains", "value": "a"}],
    }
    run = cli("run", cli.suite(**keys), "--json").run
    again = cli("runs", "rescore", run["id"], cli.suite(**keys, store_content=False), "--json")
    assert (again.results["own"]["outcome"], again.results["own"]["output"], agent.messages) == ("pass", None, {"a": 1})
