"""An upload that breaks off costs no call to the agent, and no trial's folder outlives its use."""

import asyncio
import signal
import threading

import pytest
from aiohttp import web

from tests.runner.engine.files.test_runs import ANY, SHELL, download
from tests.support.proxy import hang_up
from tests.support.threaded import eventually

COUNTED = "echo >> $HOUSECALL_SUITE_DIR/calls"


def folders(cli):
    return list(cli.home.glob("runs/*/trials/*"))


def test_an_interrupted_upload_goes_on_where_it_stopped(alone, proxy, short_lease_api):
    stalled = threading.Event()

    async def stall_after_the_first(name, request, forward):
        if name == "files" and proxy.answered(name):
            stalled.set()
            while proxy.meddle:
                await asyncio.sleep(0.05)
            return hang_up(request)
        return None

    proxy.meddle = stall_after_the_first
    case = {"id": "a", "input": f"{COUNTED}; for name in a b c; do echo $name > $OUT/$name; done"}
    running = alone.start("run", alone.suite(target=SHELL, cases=[case], checks=[ANY]))
    assert stalled.wait(100)
    running.kill()
    proxy.meddle = None
    assert short_lease_api.newest(alone.name)["summary"]["passed"] == 0
    (damaged,) = (path for path in folders(alone)[0].glob("sealed/*") if path.read_text() == "c\n")
    damaged.write_text("C\n")

    resumed = alone("run", "--resume", "--json")
    a, b, c = resumed.results["a"]["files"]
    assert [download(short_lease_api, resumed.run, file) for file in (a, b)] == [b"a\n", b"b\n"]
    assert "lost or damaged" in c["not_stored"] and '"c" of a is not stored' in resumed.stderr
    assert (proxy.answered("files"), (alone.project / "calls").read_text(), folders(alone)) == (2, "\n", [])


def test_a_file_that_a_proxy_will_not_take_costs_only_itself(alone, proxy):
    async def small_requests_only(name, request, forward):
        return web.Response(status=413, text="<html>") if len(await request.read()) > 50_000 else None

    proxy.meddle = small_requests_only
    case = {"id": "a", "input": "truncate -s 100000 $OUT/large; echo a > $OUT/small"}
    large, small = alone("run", alone.suite(target=SHELL, cases=[case], checks=[ANY]), "--json").results["a"]["files"]
    assert "Raise its body size limit" in large["not_stored"] and small["not_stored"] is None


@pytest.mark.parametrize("ending", ["aborted", "killed"])
def test_a_forced_exit_leaves_only_the_folders_of_answers_that_are_not_stored(cli, scripted, ending):
    judging = threading.Event()

    async def judge(call):
        judging.set()
        while scripted.script is judge:
            await asyncio.sleep(0.05)
        return call.verdicts(True)

    scripted.script = judge
    hang = "echo half > $OUT/half; while test -e $HOUSECALL_SUITE_DIR/hang; do sleep 0.1; done"
    cli.write("hang", "")
    cases = [{"id": "answered", "input": f"{COUNTED}; echo whole > $OUT/whole"}, {"id": "hung", "input": hang}]
    checks = [{"type": "criteria", "criteria": ["Made it"]}]
    running = cli.start("run", cli.suite(target=SHELL, judge="scripted/a", cases=cases, checks=checks))
    assert judging.wait(100)
    eventually(lambda: list(cli.home.glob("runs/*/trials/*/*/half")))
    run_id = folders(cli)[0].parents[1].name
    other = cli.suite("other.json", target=SHELL, cases=[{"input": "echo hi"}], checks=[ANY])
    if ending == "killed":
        cli("run", other)
        assert len(folders(cli)) == 2, "a run that lives is left alone"
        running.kill()
        cli("run", other)
    else:
        running.signal(signal.SIGINT)
        running.until_it_says("Stopping")
        running.signal(signal.SIGINT)
        running.wait(130)
    (kept,) = folders(cli)
    assert list(kept.glob("*/whole"))

    (cli.project / "hang").unlink()
    scripted.script = lambda call: call.verdicts(True)
    results = cli("run", "--resume", run_id, "--json").results
    assert [[file["name"] for file in each["files"]] for each in results.values()] == [["whole"], ["half"]]
    assert ((cli.project / "calls").read_text(), folders(cli)) == ("\n", [])
