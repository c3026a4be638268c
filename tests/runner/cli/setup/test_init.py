"""`housecall init`, and then `housecall run` with no edit."""

import pytest

from tests.runner.device.discovery.running import running

__all__ = ["running"]

LAST_TURN = "What do you need to know from me?"


@pytest.mark.parametrize(
    ("shape", "start", "greetings"),
    [
        ("history", "turn 2", 1),
        ("threads", "turn 2", 1),
        ("openai", "turn 2", 1),
        ("undeclared", "re", 2),
        ("stream", "re", 2),
    ],
)
def test_the_written_suite_runs_with_no_edit(cli, running, shape, start, greetings):
    agent = running.agent(shape)
    if shape == "threads":
        assert "needs AGENT_API_KEY" in cli("init", code=2).stderr
    cli.env["AGENT_API_KEY"] = "the-agents-own-key"
    assert "The agent answered: " in cli("init").stdout
    assert len(agent.posts) == greetings
    done = cli("run", "--json")
    assert done.run["summary"]["passed"] == 3
    assert done.results["follow-up"]["output"] == f"{start}: {LAST_TURN}"


def test_a_named_address_gets_its_shape_also_outside_the_project(cli, running):
    agent = running.agent("threads", cli.root / "elsewhere")
    cli.env["AGENT_API_KEY"] = "the-agents-own-key"
    cli("init", "--target", agent.url)
    by_origin = (cli.project / "housecall.yaml").read_text()
    cli("init", "--target", f"{agent.url}/api/ask", "--force")
    assert (cli.project / "housecall.yaml").read_text() == by_origin
    assert "context_path: data.sources" in by_origin


@pytest.mark.parametrize("command", ["true", "echo 'Traceback (most recent call last):'"])
def test_the_starter_checks_can_fail(cli, command):
    cli("init", "--target", f"cmd:{command}")
    assert cli("run", "--json", code=1).run["summary"]["failed"] == 3


@pytest.mark.parametrize("text", ["cases: [{input: a, expected: a}]\n", "not: [valid\n"])
def test_only_force_replaces_a_file(alone, text):
    file = alone.write("housecall.yaml", text)
    assert "--force" in alone("init", "--target", "cmd:cat", code=2).stderr
    assert file.read_text() == text
    alone("init", "--target", "cmd:cat", "--force")
    assert "target: cmd:cat" in file.read_text()


def test_a_file_of_targets_is_kept_and_the_suite_goes_beside_it(cli):
    text = "# ours\ntargets:\n  a: cmd:cat\n  b: cmd:true\n"
    file = cli.write("housecall.yaml", text)
    assert "--target: a, b" in cli("init", code=2).stderr
    assert "run suite.yaml" in cli("init", "--target", "a", "--force").stdout
    assert file.read_text() == text
    assert cli("run", "suite.yaml", "--json").run["run"] == "a"


def test_nothing_is_written_without_an_agent(alone):
    assert "No agent was found" in alone("init", code=2).stderr
    assert "--target" in alone("init", "--target", "not a target", code=2).stderr
    assert list(alone.project.iterdir()) == []


def test_validate_resolves_named_targets_without_their_variables(alone):
    alone.write("housecall.yaml", "targets:\n  dev: {url: 'http://a.invalid/{{metadata.shop}}', headers: {K: '${K}'}}")
    case = {"id": "one", "input": "a", "expected": "a"}
    assert 'needs "shop"' in alone("validate", alone.suite(target="dev", cases=[case]), code=2).stderr
    assert 'Did you mean "dev"' in alone("validate", alone.suite(target="deb", cases=[case]), code=2).stderr
    suite = alone.suite(target="dev", cases=[case | {"metadata": {"shop": "x"}}])
    assert alone("validate", suite, "--json").report["targets"] == ["http://a.invalid/{{metadata.shop}}"]
