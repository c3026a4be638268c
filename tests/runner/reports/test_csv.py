"""CSV, as a spreadsheet reads it."""

import csv
import io
import re

import pytest
from hypothesis import example, given, settings

from housecall.reports.csv import csv_report
from housecall.wording.csv_cells import cell
from tests.runner.reports.stored import AWKWARD, Stored, any_text, trial


def opened(stored):
    return io.StringIO(stored.render(csv_report).encode().decode("utf-8-sig"), newline="")


def test_each_trial_is_a_row_that_keeps_its_text():
    answer = 'Grüße, "friend":\n- one\n- two 😀'
    usage = {"input_tokens": 7, "output_tokens": 3, "cost_usd": 0.25}
    stored = Stored().add([trial("a", "pass", output=answer, target_usage=usage), trial("b", "unscored", "outage")])
    stored.add([trial(f"case-{n}", "fail", input={"n": n}) for n in range(1_001)])
    assert stored.render(csv_report).encode().startswith(b"\xef\xbb\xbfrun_id,")
    first, second, *others = csv.DictReader(opened(stored))
    assert (first["output"], first["score"], first["reason"], first["target_input_tokens"]) == (answer, "1.0", "", "7")
    assert (second["score"], second["reason"], second["target_input_tokens"]) == ("", "contains: outage", "")
    assert (first["cost_usd"], second["cost_usd"]) == ("0.25", "")
    assert [row["input"] for row in others] == [f'{{"n": {n}}}' for n in range(1_001)]


@pytest.mark.parametrize("formula", ["=1+1", "+A1", "-2+3", "@SUM(A1)", " =A1", "\uff1dA1", "\tA1"])
def test_a_formula_is_shown_behind_an_apostrophe(formula):
    assert cell(formula) == f"'{formula}"


@pytest.mark.parametrize("letter", ["x", "😀", "\x00"])
def test_a_long_answer_fits_a_cell(letter):
    text = cell(letter * 100_000)
    assert 30_000 < len(text.encode("utf-16-le")) // 2 <= 32_767
    assert text.endswith("…")


@settings(deadline=None)
@given(any_text)
@example("".join(AWKWARD))
@example('x;=1+1\n+cmd|a\t"@SUM(1)')
def test_no_cell_can_become_a_formula_whatever_the_list_separator(text):
    stored = Stored().add_all_saying(text)
    header, *rows = csv.reader(opened(stored))
    assert [len(row) for row in rows] == [len(header)] * 5
    assert not [value for row in rows for value in row if re.match(r"\s*[=+\-@]|[\t\r]", value)]
    for piece in re.split(r"[;\t\n]", opened(stored).read()):
        assert not re.match(r'[ "]*(=|[+\-@][^",]*[(|!])', piece)
