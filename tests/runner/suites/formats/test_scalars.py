import json

import pytest

AS_TYPED = ["no", "Yes", "off", "true", "True", "NULL", "007", "1.10", "1e3", "0x1F", "1_000", "12:30", "2026-01-02"]
AS_TYPED += ["-0", "+1", ".nan", "NaN", "1e999", "${HOME}", "say {{x}}", "=", "<<", "9" * 150]


@pytest.mark.parametrize("text", AS_TYPED)
def test_text_stays_as_typed_wherever_text_is_wanted(load, text):
    suite = load(f"""\
        name: {text}
        judge: scripted/judge
        cases:
          - id: {text}
            input: {text}
            expected: {text}
            tags:
              - {text}
            history:
              - role: user
                content: {text}
            checks:
              - type: contains
                value: {text}
              - type: criteria
                criteria:
                  - {text}
        """)
    (case,) = suite.runs[0].cases
    found = [suite.name, case.id, case.input, case.expected, *case.tags, case.history[0].content]
    found += [case.checks[0].value, *case.checks[1].criteria]
    assert found == [text] * 8
    assert {type(value) for value in found} == {str}


@pytest.mark.parametrize("text", ["1.10", "1E3", "-0", "true", "1e999", "12345678901234567890.10"])
def test_a_json_number_where_text_is_wanted_keeps_its_spelling(cases, write, text):
    row = f'{{"id": {text}, "input": {text}, "expected": {text}, "checks": [{{"type": "regex", "value": {text}}}]}}'
    write("cases.jsonl", row)
    for (case,) in (cases(f'{{"cases": [{row}]}}', "suite.json"), cases("cases: cases.jsonl")):
        assert [case.id, case.input, case.expected, case.checks[0].value] == [text] * 4


def test_places_that_hold_json_get_json_types_and_no_others(cases):
    values = "[42, -1.5, 1e3, true, False, null, ~, '7', 007, no, 2026-01-02, 12:30, !!str 8]"
    (case,) = cases(f"""\
        cases:
          - input: {{x: {values}}}
            expected: {{x: {values}}}
            metadata: {{x: {values}, 1: one}}
            checks:
              - {{type: equals, value: {values}}}
              - {{type: tool_called, tool: t, args: {{x: {values}}}}}
              - {{type: json_schema, schema: {{enum: {values}}}}}
        """)
    equals, tool, schema = case.checks
    wanted = '[42, -1.5, 1000.0, true, false, null, null, "7", "007", "no", "2026-01-02", "12:30", "8"]'
    found = [case.input["x"], case.expected["x"], case.metadata["x"], equals.value, tool.args["x"]]
    assert {json.dumps(value) for value in [*found, schema.json_schema["enum"]]} == {wanted}
    assert case.metadata["1"] == "one"


@pytest.mark.parametrize(("written", "value"), [("42", 42), ("'42'", "42"), ("true", True), ("no", "no")])
def test_the_value_of_equals_is_json_unless_quoted(cases, written, value):
    (case,) = cases(f"cases: [{{input: hi, checks: [{{type: equals, value: {written}}}]}}]")
    assert json.dumps(case.checks[0].value) == json.dumps(value)


def test_an_expected_list_is_text_to_find_unless_equals_compares_it(cases, write):
    write("cases.jsonl", '{"input": "hi", "expected": [1.10, 2]}')
    assert cases("cases: cases.jsonl")[0].expected == ["1.10", "2"]
    assert cases("{cases: cases.jsonl, checks: [{type: equals}]}")[0].expected == [1.1, 2]
    assert cases("cases: [{input: hi, expected: [1.10], checks: [{type: equals}]}]")[0].expected == [1.1]


def test_settings_are_read_as_numbers_and_booleans(load):
    (run,) = load("""\
        repeats: 3
        timeout: 1.5
        side_effects: yes
        judge: {name: scripted/judge, temperature: 0}
        gate: {min_pass_rate: .9, max_unscored: "2"}
        cases: [{input: hi, expected: x}]
        """).runs
    assert (run.repeats, run.timeout, run.side_effects, run.judge.temperature) == (3, 1.5, True, 0)
    assert (run.gate.min_pass_rate, run.gate.max_unscored) == (0.9, 2)


def test_a_target_may_be_named_like_a_key_that_holds_json(load):
    (run,) = load("{targets: {input: {type: command, run: true}}, cases: [{input: hi, expected: x}]}").runs
    assert (run.run, run.target.run) == ("input", "true")


@pytest.mark.parametrize("name", ["env", "files", "params", "setup", "targets"])
def test_a_target_may_be_named_like_a_key_that_holds_names(load, name):
    target = "{url: 'http://127.0.0.1:9', body: {q: '{{input}}', top: 3, safe: true}}"
    (run,) = load(f"{{targets: {{{name}: {target}}}, cases: [{{input: hi, expected: x}}]}}").runs
    assert run.target.body == {"q": "{{input}}", "top": 3, "safe": True}


@pytest.mark.parametrize("number", [".nan", "-.inf", "1e999", "9" * 5000])
def test_a_number_that_json_cannot_hold_is_refused_at_its_line(refusal, number):
    message = refusal(f"cases:\n- input: hi\n  expected: x\n  metadata:\n    n: {number}\n")
    assert message.startswith("suite.yaml:5: ")
    assert "is not a number that JSON can hold" in message


@pytest.mark.parametrize("name", ["suite.yaml", "suite.json"])
def test_escaped_halves_of_an_emoji_are_joined_and_a_lone_one_is_replaced(cases, name):
    (case,) = cases(r'{"cases": [{"input": "\ud83d\ude00 \ud800", "expected": {"\udc00": "\ud800"}}]}', name)
    assert (case.input, case.expected) == ("😀 \ufffd", {"\ufffd": "\ufffd"})
