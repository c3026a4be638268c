"""Nothing that an agent, a judge or a case says can break storage, the stream or the terminal, or leak a secret."""

import base64
import json
import unicodedata

from aiohttp import web

from tests.support.cli import numbered_cases

AWKWARD = {
    "nul": "a\x00b",
    "escapes": "\x1b[2J\x1b]0;title\x07\x9b31m\rPASSED",
    "markup": "[/bold] [red]x[/red] :smile: {0} %s",
    "stream": "\n\nevent: cancel\ndata: {}\n\n",
    "separators": "a\u2028b\u2029c\x85d\u202ee",
    "wide": "日本語 🙂 \U0010ffff \ufffe",
    "forged-line": "x\nPASSED all is well",
}


def test_any_text_is_stored_as_it_is_and_shown_harmlessly(cli, shared_api, agent, scripted):
    agent.answer = lambda body, _: body["message"]
    scripted.script = lambda call: call.verdicts(False, reason="".join(AWKWARD.values()) + "\ud800")
    cases = [{"id": f"[{name}]/../é", "input": text} for name, text in AWKWARD.items()]
    checks = [{"type": "criteria", "criteria": ["Is [bold]fine"]}]
    done = cli("run", cli.suite(target=agent.chat, judge="openai/j", checks=checks, cases=cases), "--json", code=1)

    assert [result["output"] for result in done.run["results"]] == list(AWKWARD.values())
    assert done.run["summary"]["failed"] == len(AWKWARD)
    assert not [char for char in done.stdout + done.stderr if unicodedata.category(char) == "Cc" and char != "\n"]
    assert "[/bold] [red]x[/red] :smile:" in done.stderr
    assert "\nPASSED" not in done.stderr
    events = shared_api.request("GET", f"/eval-runs/{done.run['id']}/events")[1]
    assert b"event: cancel" not in events
    cli("runs", "show", done.run["id"], "--verbose", env={"PYTHONIOENCODING": "ascii"})


def test_broken_unicode_in_an_answer_is_replaced(cli, agent):
    agent.answer = lambda body, _: web.Response(body=b'{"response": "0 \\ud800 \xff"}')
    done = cli("run", cli.suite(target=agent.chat, cases=numbered_cases(1)), "--json")
    assert done.results["case-0"]["output"] == "0 \ufffd \ufffd"


def test_a_conversation_too_large_for_one_request_is_stored_shortened(cli, agent):
    agent.answer = lambda body, _: "\x01" * 1_000_000
    case = {"id": "c", "turns": [{"input": "more"}] * 6}
    case["checks"] = [{"type": "contains", "value": "\x01" * 200_000}]
    result = cli("run", cli.suite(target=agent.chat, cases=[case]), "--json").results["c"]
    assert (result["outcome"], len(result["transcript"]), result["output"][-1]) == ("pass", 6, "…")


def test_secrets_are_graded_and_then_never_leave_the_device(alone, proxy, short_lease_api, agent):
    secret = "sk-fake/Zq81+mVx0TTp4r7LhW2c"
    alone.env["OPENAI_API_KEY"] = secret
    alone.write("leak.py", "def check(answer):\n    assert 'plain' in answer, f'saw {answer}'\n    return True")
    answers = {
        "plain": f"plain {secret}",
        "asserted": secret,
        "encoded": base64.b64encode(f"key={secret}".encode()).decode(),
        "ours": short_lease_api.key,
    }
    agent.answer = lambda body, _: answers.get(body["message"]) or web.Response(status=500, text="x" * 280 + secret)
    cases = [{"id": name, "input": name, "metadata": {"key": secret}} for name in [*answers, "cut"]]
    checks = [{"type": "python", "function": "leak:check"}, {"type": "contains", "value": secret}]
    suite = alone.suite(target=f"{agent.chat}?token=only-in-the-url", checks=checks, cases=cases)

    done = alone("run", suite, "--json", "--verbose", code=1)

    assert (done.results["plain"]["outcome"], done.results["plain"]["output"]) == ("pass", "plain [redacted]")
    assert "saw [redacted]" in done.stderr
    assert proxy.answered("artifacts") == 6
    everything = b"".join(proxy.sent).decode() + done.stdout + done.stderr
    for hidden in (secret[:12], secret[-12:], answers["encoded"][8:24], short_lease_api.key, "only-in-the-url"):
        assert hidden not in everything
    assert "leak:check" not in json.dumps([body.decode() for body in proxy.sent if b'"runs"' in body])


def test_a_child_gets_no_housecall_credential(cli, shared_api):
    case = {"id": "c", "input": "-", "expected": "HOUSECALL_SUITE_DIR"}
    dump = cli.root / "environment"
    cli("run", cli.suite(target=f"cmd:env | tee {dump}", cases=[case]))
    assert "hcr_" not in dump.read_text()
    assert shared_api.key not in dump.read_text()
