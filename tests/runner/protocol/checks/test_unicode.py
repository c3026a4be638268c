"""An accent is the same to every check, whether it is part of its letter or a character after it."""

import pytest

from housecall.protocol.checks.judged.behavior import find_quote
from housecall.protocol.results.trials import Quote
from tests.runner.protocol.checks.rules import grade, grade_turns, turn

FORMS = ["caf\u00e9", "cafe\u0301"]

pytestmark = pytest.mark.parametrize(("wanted", "given"), [FORMS, FORMS[::-1]])


async def test_in_an_answer(wanted, given):
    schema = {"required": [wanted], "properties": {wanted: {"const": wanted, "pattern": f"^{wanted}$", "maxLength": 4}}}
    assert (await grade("contains", given, value=wanted)).passed
    assert (await grade("equals", {given: given}, value={wanted: wanted})).passed
    assert (await grade("regex", given, value=f"^{wanted}$")).passed
    assert not (await grade("regex", given, value="cafe")).passed
    assert (await grade("json_schema", {given: given}, schema=schema)).passed


async def test_in_a_tools_arguments(wanted, given):
    turns = [turn(calls=[("book", {given: given})])]
    assert (await grade_turns("tool_called", turns, tool="book", args={wanted: wanted})).passed
    assert (await grade_turns("tool_called", turns, tool="book", args_match={wanted: f"^{wanted}$"})).passed


def test_in_a_judges_quote(wanted, given):
    assert find_quote(f"le {wanted}", [Quote(turn=0, text=f"Voici le {given}.")]).text == f"le {given}"
