"""A gym's cache is on by default, so it must not answer for code that it cannot see."""

from tests.support.outside.programs import needs

SCENARIO = "name: s\nprompt: Do\nvalidate: [{type: file_contains, path: out.txt, pattern: good}]"


@needs("curl")
def test_breaking_the_service_behind_a_command_fails_the_next_run(cli, agent):
    cli.env.pop("CI", None)
    cli.write("scenario.yaml", SCENARIO)
    cli.write(
        "ask.sh", f"curl -s -H 'Content-Type: application/json' -d '{{\"message\": \"Do\"}}' {agent.chat} > out.txt"
    )
    command = ("run", "scenario.yaml", "--target", f"cmd:sh {cli.project}/ask.sh; echo done", "--json")
    agent.answer = lambda body, request: "good"
    cli(*command)
    agent.answer = lambda body, request: "bad"
    assert cli(*command, code=1).run["summary"]["cached"] == 0
