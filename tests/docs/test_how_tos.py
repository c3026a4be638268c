"""The quickstart and the how-tos, run as they are written. Every model is scripted.

Only addresses and words such as RUN are replaced. A test fails if it leaves out a command of its page.
"""

import csv
import json
import shlex
import shutil
import subprocess
from contextlib import contextmanager
from pathlib import Path

import pytest

from tests.discovery.running import running
from tests.support.behavior_model import POLICY, stages
from tests.support.cli import HOUSECALL, Api, Cli
from tests.support.manual import blocks, command_lines
from tests.support.pairing import Tab

__all__ = ["running"]

AGENT = "http://127.0.0.1:8000/chat"
SERVER = "https://evals.example.com"
PASSWORD = "a long enough passphrase"


class Reader:
    """Each call runs the page's next command."""

    def __init__(self, cli, page, stand_ins):
        self.cli, self.page, self.stand_ins = cli, page, stand_ins
        self.left = list(command_lines(page))

    def save(self, name, language="yaml", number=0):
        self.cli.write(name, blocks(self.page, language)[number].replace(AGENT, self.stand_ins.get(AGENT, AGENT)))

    def take(self):
        words, stdin = self.left.pop(0)
        return [
            self.stand_ins.get(word, word).replace(AGENT, self.stand_ins.get(AGENT, AGENT)) for word in words
        ], stdin

    def start(self, *more):
        return self.cli.start(*self.take()[0], *more)

    def __call__(self, code=0):
        done = self.start().wait(code)
        return done.stdout + done.stderr

    def typing(self, text):
        """For a command that asks for the text, or reads it from the file that the page names."""
        words, stdin = self.take()
        with self.cli.write(stdin or "typed", text).open() as file:
            done = subprocess.run([HOUSECALL, *words], stdin=file, env=self.cli.env, capture_output=True, text=True)
        assert done.returncode == 0, done.stderr


@contextmanager
def following(cli, page, stand_ins=None):
    yield (reader := Reader(cli, page, stand_ins or {}))
    assert reader.left == []


@pytest.fixture
def shop(alone, team, agent, scripted):
    """A project on a team of its own, with the README's suite as suite.yaml."""
    alone.env |= team.env
    agent.answer = lambda *_: f"What is the order number? {POLICY}"
    Reader(alone, "README.md", {AGENT: agent.chat}).save("suite.yaml")
    return alone


def test_the_quickstart_with_no_server(alone, running):
    agent = running.agent("history")
    with following(alone, "README.md") as step:
        assert agent.url in step()
        assert "3 passed" in step()
    with following(alone, "docs/first-suite.md") as step:
        assert [step.take(), step.take()] == list(command_lines("README.md"))
        assert "Evals can run here" in step()


def test_reports_cost_and_ci(shop):
    with following(shop, "docs/cost.md") as step:
        assert "1 of 1 criterion met" in step()
    runs = [shop("run", "suite.yaml", "--output", "baseline/report.json", "--json").run["id"]]
    with following(shop, "docs/ci.md") as step:
        assert "on 1 shared case" in step()
    runs.append(json.loads((shop.project / "report.json").read_text())["runs"][0]["id"])
    with following(shop, "docs/reports.md", dict(zip(["RUN", "OTHER_RUN"], runs, strict=True))) as step:
        step(), step()
        exported = step()
        assert all(run in exported for run in runs)
    with (shop.project / "trials.csv").open(encoding="utf-8-sig") as trials:
        assert [row["outcome"] for row in csv.DictReader(trials)] == ["pass"]


def test_comparing(shop, agent):
    git = ["git", "-c", "user.name=Test", "-c", "user.email=test@example.com"]
    for words in (["init", "--initial-branch=main"], ["commit", "--allow-empty", "--message=First"]):
        subprocess.run([*git, *words], cwd=shop.project, env=shop.env, check=True, capture_output=True)
    base, new = (shop("run", "suite.yaml", "--json").run["id"] for _ in range(2))
    shop.write("stricter.yaml", "cases: [{input: My parcel is late. Refund me., expected: sorry}]")
    with following(shop, "docs/comparing.md", {"BASE_RUN": base, "NEW_RUN": new, "RUN": new}) as step:
        assert "INCONCLUSIVE" in step()
        assert f"against main ({new})" in step()
        assert "judged by anthropic/" in step()
        assert "1 failed" in step(code=1)
    assert len(agent.bodies) == 3


def test_behaviors(shop, agent, scripted):
    with following(shop, "docs/behaviors.md", {AGENT: agent.chat}) as step:
        step.save("suite.yaml")
        assert "25 passed" in shop("run", "suite.yaml").stdout
        assert "suite.cases.yaml" in step() and stages(scripted)["systematize"] == 1
        assert "20 prompts and 5 scenarios" in step()
    assert shop("run", "suite.cases.yaml", "--tag", "tone:frustrated", "--json").run["summary"]["passed"]


def test_a_teams_behaviors(shop, agent, scripted):
    shop.write("housecall.yaml", f"target: {agent.chat}")
    del shop.env["OPENAI_API_KEY"]
    with following(shop, "docs/team-behaviors.md") as step:
        step(), step(), step.typing("the-saved-key")
        assert "Finished 2 of 2" in step()
        step.typing("another-key"), step.typing("a-third-key")
        assert "ANTHROPIC_API_KEY" in step()
        step()
    assert {call.headers["Authorization"] for call in scripted.calls} == {"Bearer the-saved-key"}


def test_case_files_stored_suites_and_models(shop, agent, scripted):
    with following(shop, "docs/case-files.md", {AGENT: agent.chat}) as step:
        step.save("cases.csv", "csv")
        assert "1 passed, 1 failed" in step(code=1)
    with following(shop, "docs/stored-suites.md", {AGENT: agent.chat}) as step:
        for number in (1, 2):
            shop.write("refunds.yaml", f"cases: [{{input: Hi, expected: v{number}}}]")
            shop("suites", "push", "refunds.yaml")
        shop.write("refunds.yaml", "cases: [{input: Hi, expected: v3}]")
        assert "refunds@3" in step()
        step(), step()
        (shop.project / "refunds.yaml").unlink()
        step()
        assert "v2" in (shop.project / "refunds.yaml").read_text()
    shop.env["MY_LAB_BASE_URL"] = scripted.base_url
    with following(shop, "docs/models.md") as step:
        step.save("suite.yaml")
        assert "judged by my-lab/qwen3" in step()


@pytest.mark.skipif(not (shutil.which("curl") and shutil.which("jq")), reason="needs curl and jq")
def test_the_curl_examples(shop, agent):
    def shell(script, **env):
        options = {"env": shop.env | env, "check": True, "capture_output": True, "text": True, "timeout": 120}
        return subprocess.run(["sh", "-ec", script], **options).stdout

    shop.write("housecall.yaml", f"target: {agent.chat}")
    (minting,) = [block for block in blocks("docs/team-behaviors.md", "sh") if "curl" in block]
    run = shop(*shlex.split(shell(minting))[1:], "--json").run
    assert run["summary"]["passed"] == 10
    listed, _, results = shell(blocks("docs/api.md", "sh")[0], RUN=run["id"]).partition("true\n{")
    assert run["id"] in listed and json.loads("{" + results)["items"] == []


def test_bash_completes_commands_and_options(alone):
    script = """
        housecall --install-completion > /dev/null; source ~/.bashrc
        try() { COMP_WORDS=(housecall "$@"); COMP_CWORD=$#; _housecall_completion housecall; echo "${COMPREPLY[*]}"; }
        try runs resc; try run --max
    """
    env = alone.env | {"PATH": f"{Path(HOUSECALL).parent}:{alone.env['PATH']}"}
    done = subprocess.run(["bash", "-c", script], env=env, capture_output=True, text=True, timeout=120)
    assert done.stdout.split() == ["rescore", "--max-cost"], done.stderr


def test_a_team_from_its_first_admin_to_a_remote_run(alone, agent, tmp_path):
    laptop = Cli(tmp_path / "laptop")
    try:
        with following(alone, "docs/team.md") as admin:
            serve = admin.start("--port", 0)
            url = serve.until_it_says(r"serving on (http://[\d.:]+)")[1]
            join(url, serve.until_it_says(r"(http://\S+/\S{20,})\s")[1], email="first@example.com")
            tab = join(url, admin.start().wait(0).stdout.strip())
            ci = Api(url, admin.start().wait(0).stdout.strip())
            admin.typing(PASSWORD)

            with following(laptop, "docs/pairing.md", {SERVER: url}) as step:
                for _ in ("login", "pair"):
                    asking = step.start()
                    tab.decide(asking.until_it_says(r"the code (\S+),")[1])
                    asking.wait(0)
                with following(laptop, "docs/remote.md", {AGENT: agent.chat}) as remote:
                    runner = remote.start()
                    runner.until_it_says("Waiting for")
                    alone.write("suite.yaml", "{target: staging, cases: [{input: Hi, expected: Hi}]}")
                    assert "1 passed" in alone(*remote.take()[0], env=ci.env).stdout
                step()
                assert runner.wait().code != 0

            admin()
            assert "CI" in admin()
            admin(), admin()
            assert ci.request("GET", "/me")[0] == 401
            assert "user.deactivate" in admin()
            assert "device.pair" in admin()
            assert "invitation.create" in admin()
    finally:
        laptop.close()


def join(url, link, **fields):
    tab = Tab(url)
    assert tab.submit(tab.open(link), name="Test", password=PASSWORD, again=PASSWORD, **fields).status == 200
    return tab
