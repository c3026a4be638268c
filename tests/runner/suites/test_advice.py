import pytest


def test_sentences_that_fall_back_to_contains_earn_one_warning(load):
    (warning,) = load("""\
        cases:
          - {input: a, expected: order number}
          - {input: b, expected: Your parcel is on its way.}
          - turns: [{input: c, expected: the agent asks for the order number first}]
        """).warnings
    assert warning.startswith('suite.yaml:3: "expected" is a sentence')
    assert warning.endswith("The same goes for 1 more.")


@pytest.mark.parametrize(
    "case",
    [
        "{input: a, expected: Your parcel is on its way., checks: [{type: contains}]}",
        "{input: a, expected: x, checks: [{type: python, function: 'a:b'}]}",
        "{expected: x, turns: [{input: a, checks: [{type: equals}]}]}",
    ],
)
def test_an_expected_that_is_put_to_use_on_purpose_earns_none(load, case):
    assert load(f"cases: [{case}]").warnings == []


def test_a_sentence_earns_the_warning_beside_checks_that_do_not_read_it(load):
    suite = "checks: [{type: max_seconds, value: 5}]\ncases:\n- input: a\n  expected: It is on its way.\n"
    (warning,) = load(suite).warnings
    assert warning.startswith('suite.yaml:4: "expected" is a sentence')
