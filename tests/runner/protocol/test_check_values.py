import pytest
from hypothesis import given
from hypothesis import strategies as st
from pydantic import TypeAdapter, ValidationError

from housecall.protocol.checks.kinds import CheckSpec
from housecall.protocol.checks.matching.patterns import compile_pattern, matches_everything

check = TypeAdapter(CheckSpec).validate_python

ALWAYS = ["", ".*", "a|", "x*", "^", "$", "^.*", ".*$", "(?i)(yes)?", "(?s)^.*$", r"^[\s\S]*$", r"\d{0,3}", "^a*|b"]


@pytest.mark.parametrize("pattern", ALWAYS)
def test_a_pattern_that_matches_every_answer_is_refused(pattern):
    with pytest.raises(ValidationError, match="could not fail"):
        check({"type": "regex", "value": pattern})


@pytest.mark.parametrize(
    ("pattern", "failing"),
    [("^$", "a"), (r"^\s*$", "a"), ("^[^z]*$", "z"), (r"^(?!.*\d{5})", "12345"), ("^.*$", "a\nb"), (".+", "")],
)
def test_a_pattern_that_some_answer_fails_is_allowed(pattern, failing):
    assert not compile_pattern(check({"type": "regex", "value": pattern}).value).search(failing)


@given(
    st.lists(st.sampled_from(["^", "$", "a", "b?", "a*", ".*", "|", r"\b", "(?!a)", "(a|)", r"\Z"])).map("".join),
    st.text("ab \n", max_size=4),
)
def test_a_pattern_is_called_unfailing_only_if_it_is(pattern, answer):
    assert compile_pattern(pattern).search(answer) or not matches_everything(pattern)


@pytest.mark.parametrize(
    ("kind", "value", "cause"),
    [
        *[("contains", value, "could not fail") for value in ("", [], ["a", ""], [None])],
        *[("number", value, "not a number") for value in ("NaN", "Infinity", "", "5 kg", "3,14", True, [1])],
        ("number", float("nan"), "not a number"),
        ("number", "1e99999", "past the limit"),
        ("regex", "(", "not a regular expression"),
        ("regex", "(?au)x", "not a regular expression"),
        ("regex", ["0-9"], "single quotes"),
        ("regex", "((a{999}){999}){999}", "past the limit"),
        pytest.param("regex", "(" * 5000 + "a" + ")" * 5000, "nested too deeply", id="deep"),
    ],
)
def test_an_unusable_value_is_refused(kind, value, cause):
    with pytest.raises(ValidationError, match=cause):
        check({"type": kind, "value": value})


@pytest.mark.parametrize(
    ("schema", "cause"),
    [
        ({"type": "strng"}, "at type, 'strng' is not one of"),
        ({"items": {"requird": ["a"]}}, 'Did you mean "required"'),
        ({"pattern": "("}, "not a regular expression"),
        ({"$ref": "#/$defs/gone"}, "names nothing"),
        ({"$ref": "#/title", "title": "x"}, "not a JSON Schema"),
        ({"unevaluatedProperties": False, "allOf": [{"patternProperties": {"a": {}}}]}, "cannot use both"),
    ],
)
def test_an_unusable_schema_is_refused(schema, cause):
    with pytest.raises(ValidationError, match=cause):
        check({"type": "json_schema", "schema": schema})


def test_a_schemas_own_data_is_not_mistaken_for_keywords_and_is_kept_as_written():
    schema = {
        "$schema": "https://json-schema.org/draft/2020-12/schema",
        "properties": {"requird": {"const": {"$ref": "elsewhere"}}, "$ref": {}, "pattern": {}},
        "x-owner": "billing",
    }
    assert check({"type": "json_schema", "schema": schema}).as_written() == {"type": "json_schema", "schema": schema}
