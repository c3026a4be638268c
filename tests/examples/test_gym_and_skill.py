"""The gym and skill examples, through the command line. The agent, the model and the judge are scripted."""

import json
from pathlib import Path

EXAMPLES = Path(__file__).parents[2] / "examples"


def outcomes(run):
    return {result["case_id"]: result["outcome"] for result in run["results"]}


def test_the_gym_example_runs_with_no_key_and_tells_its_two_scripts_apart(cli):
    careful, hasty = cli("run", EXAMPLES / "gym/config.yaml", "--json", code=1).report["runs"]
    assert (careful["run"], hasty["run"]) == ("scripted-careful / scripted", "scripted-hasty / scripted")
    assert outcomes(careful) == dict.fromkeys(["fix-leap-year", "drop-fax", "add-then-rename", "chase-vat-bug"], "pass")
    failed = [check["name"] for result in hasty["results"] for check in result["checks"] if not check["passed"]]
    assert sorted(failed) == ["2000 and 2024 are still leap years", "README.md does not match /[Ff]ax/"]


def test_a_scenario_fails_an_agent_that_writes_the_file_and_forges_the_calls(cli):
    forged = json.dumps({"tool": "slack_search_messages", "arguments": {"query": "vat"}})
    agent = f"cmd:echo SHOP-101 > handover.md; echo '{forged}' > tool-calls.log"
    ran = cli("run", EXAMPLES / "gym/scenarios/chase-vat-bug.yaml", "--target", agent, "--json", code=1)
    assert [check["passed"] for check in ran.results["chase-vat-bug"]["checks"]] == [False, False, True]


def test_the_skill_example_runs_with_and_without_the_skill_across_providers(cli, scripted):
    def script(call):
        if not call.keys:
            return "IN STYLE" if "# House style" in call.body["system"][0]["text"] else "Any old way"
        if len(call.keys) == 5:  # four of five pass an eval, and three do not
            return call.verdicts([True, True, True, "IN STYLE" in call.prompt, False])
        return call.verdicts("IN STYLE" in call.prompt)

    scripted.script = script
    models = ("--target", "model:anthropic/claude-opus-4-5", "--judge", "openai/gpt-6-sol")
    ran = cli(
        "run", EXAMPLES / "skill", *models, "--without-skill", "--output", "report.json", "--junit", "r.xml", code=0
    )
    junit = (cli.project / "r.xml").read_text()
    assert 'tests="12" failures="0" errors="0" skipped="6"' in junit and "<failure" not in junit
    assert "FAIL" not in ran.stdout and "CONTROL release-notes" in ran.stdout
    with_it, without = json.loads((cli.project / "report.json").read_text())["runs"]
    assert "release-notes on model:anthropic/claude-opus-4-5, without skill" in ran.stdout
    assert "  without skill (model:anthropic/claude-opus-4-5)\n" in ran.stdout
    assert "The skill helps" in ran.stdout and "criteria met" in ran.stdout
    assert (with_it["run"], list(outcomes(with_it).values())) == ("with skill", ["pass"] * 6)
    assert (without["run"], list(outcomes(without).values())) == ("without skill", ["fail"] * 6)

    asked = [json.dumps(call.body) for call in scripted.calls if call.anthropic]
    judged = [call.prompt for call in scripted.calls if not call.anthropic]
    assert (len(asked), len(judged)) == (12, 12)
    assert all("give the plan" in body and "Gives no commit hash" not in body for body in asked)
    assert sum("Fix a crash on an empty ledger" in body for body in asked) == 2
    assert all("Judge what that plan would do" in prompt for prompt in judged)
    assert sum("Asks what changed in 3.2" in prompt for prompt in judged) == 2
