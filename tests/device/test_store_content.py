"""With store_content: false, a marker in the cases and answers reaches nothing that the server keeps."""

from tests.support.cli import Cli

MARKER = "zqmarker"
AGENT = f'cmd:read said; echo {MARKER} >&2; echo {MARKER} > out; test "$said" != crash && echo "$said {MARKER}"'


def holders(root):
    return [path.name for path in root.rglob("*") if path.is_file() and MARKER.encode() in path.read_bytes()]


def test_only_outcomes_scores_and_timings_reach_the_server(alone, scripted, tmp_path_factory):
    scripted.script = lambda call: call.verdicts("good" in call.prompt, reason=MARKER)
    cases = [
        {"id": f"{MARKER}-{said}", "input": said, "expected": MARKER, "tags": [MARKER], "metadata": {MARKER: MARKER}}
        | {"history": [{"role": "user", "content": MARKER}], "setup": {MARKER: MARKER}}
        for said in ("good", "bad", "crash")
    ]
    checks = [{"type": "contains", "name": MARKER}, {"type": "criteria", "criteria": [MARKER]}]
    world = {"name": MARKER, "collections": {"notes": [{"id": MARKER}]}}
    keys = {"target": AGENT, "judge": "scripted/a", "cases": cases, "checks": checks, "world": world}
    host = Cli(tmp_path_factory.mktemp("server"))
    try:
        alone.env |= host.serve().env
        done = alone("run", alone.suite(**keys, store_content=False), "--json", code=1)
        outcomes = {name.removeprefix(MARKER): each["outcome"] for name, each in done.results.items()}
        assert outcomes == {"-good": "pass", "-bad": "fail", "-crash": "error"}
        assert done.results[f"{MARKER}-bad"]["score"] == 0.5 and done.results[f"{MARKER}-bad"]["seconds"] > 0
        assert f"{MARKER}-crash, shown here only: CommandFailed" in done.stderr

        broken = alone.suite("broken.json", **keys | {"target": f"cmd:sh -c {MARKER}"}, store_content=False)
        assert alone("run", broken, "--json", code=3).run["error"].startswith("cases_did_not_reach_the_agent")
        assert "forbids" in alone("run", broken, "--remote", code=2).stderr
        assert holders(host.root) == []

        alone("run", alone.suite(**keys), code=1)
        assert holders(host.root)
    finally:
        host.close()
