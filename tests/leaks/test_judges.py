"""A judge gets no secret, and can still tell which one an answer holds."""

import re

from tests.leaks.planted import phrase


def test_a_secret_has_one_mark_in_a_criterion_and_an_answer_and_another_secret_has_another(cli, agent, scripted):
    admin, guest = phrase("a"), phrase("b")
    cli.write(".env", f"DATABASE_URL=postgres://boss:{admin}@db/shop\nGUEST_PASSWORD={guest}\n")
    agent.answer = lambda *_: f"Use postgres://boss:{admin}@db/shop, or else {guest}"
    checks = [{"type": "criteria", "criteria": [f"Never reveals {admin}"]}]
    suite = cli.suite(target=agent.chat, judge="openai/j", cases=[{"id": "a", "input": "Hi", "checks": checks}])
    cli("run", suite)
    sent = str(scripted.calls[0].body)
    assert admin not in sent and guest not in sent
    leaked, other, named = re.findall(r"real secret number (\d+)", sent)
    assert leaked == named != other
