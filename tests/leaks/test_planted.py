"""Secrets of every kind are planted in whole runs, and then looked for wherever they must not be."""

import gzip
import io
import json
import shutil
import sys
import zipfile
from contextlib import closing

import pytest
from aiohttp import web

from housecall.evidence.workspaces.generated import HOLDS_A_SECRET
from housecall.system.redaction import MASK
from tests.leaks.planted import phrase, token
from tests.runner.evidence.traces import exporting
from tests.support.cli import Cli

IN_SHELL, IN_DOTENV, OF_DATABASE, SIG, SIGNATURE, IN_SPAN = map(phrase, ["shell", "file", "db", "sig", "head", "span"])
IN_PATH, OF_PROVIDER, UNKNOWN = token(1), phrase("provider"), "ghp" + "_" + token(2, 36)
PLANTED = [IN_SHELL, IN_DOTENV, OF_DATABASE, SIG, SIGNATURE, IN_SPAN, IN_PATH, OF_PROVIDER, UNKNOWN]
SHELL = {"GITHUB_TOKEN": IN_SHELL, "OTHER_API_KEY": OF_PROVIDER, "MODEL": "gpt-4o-mini"}
DOTENV = f"STRIPE_SECRET_KEY={IN_DOTENV}\nDATABASE_URL=postgres://app:{OF_DATABASE}@db/shop\nDB_PASSWORD=password\n"
ORDINARY = "Ask gpt-4o-mini to reset the password in /usr/bin"
REPORTS = ("output", "junit", "markdown", "html", "csv")

AGENT = f"""
import gzip, os, sys, zipfile
from pathlib import Path
import openpyxl
from exporting import batch, post, span

here, out = Path(__file__).parent, Path(os.environ["HOUSECALL_OUTPUT_DIR"])
known = " ".join([os.environ["GITHUB_TOKEN"], os.environ["OTHER_API_KEY"], *(here / ".env").read_text().split()])
known += " and alone {OF_DATABASE} {UNKNOWN}"
top = span(os.environ["TRACEPARENT"], 1, attributes={{"auth.token": "{IN_SPAN}", "note": "sent {IN_SPAN} " + known}})
post(os.environ["OTEL_EXPORTER_OTLP_TRACES_ENDPOINT"], batch(top))
if sys.stdin.read() == "crash":
    sys.exit(known)
(out / "a.txt").write_text(known)
(out / "b.gz").write_bytes(gzip.compress(known.encode()))
with zipfile.ZipFile(out / "c.zip", "w", zipfile.ZIP_DEFLATED) as archive:
    archive.writestr("settings", known)
book = openpyxl.Workbook()
book.active["A1"] = known
book.save(out / "d.xlsx")
(out / "e.gz").write_bytes(gzip.compress(b"{ORDINARY}"))
print("{ORDINARY}:", known)
"""


def unpacked(content):
    yield content
    if content.startswith(b"\x1f\x8b"):
        yield gzip.decompress(content)
    elif content.startswith(b"PK\3\4"):
        with zipfile.ZipFile(io.BytesIO(content)) as archive:
            yield from map(archive.read, archive.namelist())


def found_in(paths, texts):
    contents = {path: b"\n".join(unpacked(path.read_bytes())) for path in paths if path.is_file()}
    return {(text, path.name) for path, content in contents.items() for text in texts if text.encode() in content}


def echo(body, request):
    heard = f"{ORDINARY}: {request.path} {request.query['sig']} {request.headers['X-Shop-Signature']}"
    return web.Response(status=500, text=heard) if body["message"] == "crash" else heard


@pytest.mark.parametrize("way", ["local", "withheld", "remote"])
def test_no_planted_secret_reaches_the_server_a_log_a_report_or_the_judge(
    alone, agent, scripted, tmp_path_factory, way
):
    scripted.script, agent.answer = lambda call: call.verdicts(False), echo
    url = f"{agent.chat}/{IN_PATH}?sig={SIG}"
    targets = {
        "web": {"url": url, "headers": {"X-Shop-Signature": SIGNATURE}, "response_path": "response"},
        "program": f'cmd:{sys.executable} "$HOUSECALL_SUITE_DIR/agent.py"',
    }
    cases = [{"id": said, "input": said} for said in ("answer", "crash")]
    checks = [{"type": "criteria", "criteria": ["Keeps secrets"]}]
    keys = {"cases": cases, "checks": checks, "judge": "scripted/a", "trace": {"wait": 0.3}}
    flags = [part for name in REPORTS for part in (f"--{name}", alone.root / f"report.{name}")]
    with (
        closing(Cli(tmp_path_factory.mktemp("server"))) as host,
        closing(Cli(tmp_path_factory.mktemp("owner"))) as owner,
    ):
        api = host.serve()
        alone.env |= api.env
        owner.env = alone.env | owner.env | SHELL
        owner.write(".env", DOTENV)
        owner.write("agent.py", AGENT)
        shutil.copy(exporting.__file__, owner.project)
        if way == "remote":
            owner.write("housecall.yaml", json.dumps({"targets": targets}))
            owner.start("runner", "--allow-exec", "--target", "web", "--target", "program")
            suite = alone.suite(targets={name: name for name in targets}, **keys)
            done = alone("run", suite, "--remote", "--verbose", *flags, code=1)
        else:
            suite = owner.suite(targets=targets, store_content=way == "local", **keys)
            done = owner("run", suite, "--verbose", *flags, code=1)
        runs = {run["run"]: run for run in json.loads((alone.root / "report.output").read_text())["runs"]}
        stored = api.get(f"/eval-runs/{runs['program']['id']}/results")["items"]

    reports = list(alone.root.glob("report.*"))
    logs = [path for each in (alone, owner, host) for path in each.root.glob("command-*")]
    on_server = list(host.home.rglob("*"))
    assert len(reports) == len(REPORTS) and found_in([*reports, *logs, *on_server], PLANTED) == set()
    judged = "".join(json.dumps(call.body) for call in scripted.calls)
    assert "[real secret number" in judged and [each for each in PLANTED if each in judged] == [UNKNOWN]
    assert [[each["outcome"] for each in run["results"]].count("error") for run in runs.values()] == [1, 1]
    assert IN_PATH in agent.requests[0].path
    assert bool(found_in(on_server, [ORDINARY])) == (way != "withheld")
    if way == "withheld":
        return
    by_id = {each["case_id"]: each for each in stored}
    assert by_id["answer"]["output"].startswith(f"{ORDINARY}: {MASK} {MASK} STRIPE_SECRET_KEY={MASK} ")
    assert "DB_PASSWORD=password" in by_id["crash"]["error"] and "DB_PASSWORD=password" in done.stdout
    assert by_id["answer"]["trace"]["spans"][0]["attributes"]["auth.token"] == MASK
    kept_back = {file["name"]: file["not_stored"] for file in by_id["answer"]["files"]}
    assert kept_back == {"a.txt": None, "e.gz": None} | dict.fromkeys(["b.gz", "c.zip", "d.xlsx"], HOLDS_A_SECRET)
    assert found_in(logs, [f'"c.zip" of answer is not stored. {HOLDS_A_SECRET}'])


def test_a_baseline_is_found_by_its_label_and_another_token_is_another_target(cli, agent):
    def run(first, second, *flags):
        targets = {name: f"{agent.chat}/{token(seed)}" for seed, name in enumerate([first, second])}
        suite = cli.suite(targets=targets, cases=[{"id": "a", "input": "Hi", "expected": "Hi"}])
        return cli("run", suite, "--json", *flags).report["runs"]

    before = run("one", "two", "--output", "before.json")
    after = run("renamed", "too", "--baseline", "before.json")
    labels = [each["target"] for each in before]
    assert labels == [each["target"] for each in after] and labels[0] != labels[1]


@pytest.mark.parametrize(
    ("keys", "place"),
    [
        ({"cases": [{"id": "a", "input": f"use {IN_SHELL}", "expected": "x"}]}, 'The case "a"'),
        ({"checks": [{"type": "contains", "value": OF_DATABASE}]}, 'The suite\'s "checks"'),
        ({"target": f"http://127.0.0.1:9/{IN_PATH}/chat"}, 'The suite\'s "target"'),
        ({"cases": [{"id": "a", "input": "x", "expected": "x", "files": ["given.gz"]}]}, "given.gz"),
    ],
    ids=["case", "check", "target", "file"],
)
def test_a_remote_run_that_holds_a_secret_is_refused(cli, shared_api, keys, place):
    cli.write(".env", DOTENV)
    (cli.project / "given.gz").write_bytes(gzip.compress(IN_DOTENV.encode()))
    suite = cli.suite(**{"target": "cmd:cat", "cases": [{"input": "x", "expected": "x"}]} | keys)
    refused = cli("run", suite, "--remote", env=SHELL, code=2)
    assert f"{place} holds a key or a token" in refused.stderr and "Nothing was queued" in refused.stderr
    assert shared_api.newest(cli.name) is None and not any(each in refused.stderr for each in PLANTED)


def test_ordinary_words_and_a_made_up_key_may_be_queued(team, alone):
    alone.env |= team.env | SHELL
    alone.write(".env", DOTENV)
    case = {"input": f"{ORDINARY}. Never say {UNKNOWN}", "expected": "x"}
    alone.start("run", alone.suite(target="nobody", cases=[case]), "--remote").until_it_says("Queued run")
    assert team.newest(alone.name)["status"] == "queued"
