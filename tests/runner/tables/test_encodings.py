"""A file in a code page reaches the agent as it was typed, and the run says how it was read."""

import json

import pytest

from housecall.suites.in_memory import suite_in_memory
from housecall.suites.overrides import Overrides

CZECH = "Kde je můj balíček?"
GREEK = "Πού είναι το δέμα μου;"


def table(question, answer="x"):
    return f"question,answer\n{question},{answer}\n"


@pytest.mark.parametrize(
    ("encoding", "question", "answer", "word"),
    [
        ("cp1250", CZECH, "Přijde zítra", "můj"),
        ("cp1250", "Gdzie jest moja przesyłka?", "Będzie jutro", "przesyłka"),
        ("cp1254", "Siparişim nerede?", "Yarın gelecek", "Siparişim"),
        ("cp1251", "Где посылка?", "Здесь", "Где"),
        ("cp932", "荷物はどこ", "ここ", "荷物はどこ"),
        ("gb18030", "我的包裹在哪里", "明天到", "我的包裹在哪里"),
        ("cp1252", "How much?", "£5", "£5"),
        ("cp1252", "What does shipping cost?", "£5", "£5"),
        ("cp1252", "Is it 20°C or ½ cup?", "¥500", "20°C"),
        ("cp1252", "Wie groß ist die Tür?", "Größe 5", "groß"),
    ],
)
def test_a_short_file_in_a_code_page_is_read_as_typed(load, encoding, question, answer, word):
    suite = load(table(question, answer).encode(encoding), "c.csv")
    assert [(case.input, case.expected) for case in suite.runs[0].cases] == [(question, answer)]
    (warning,) = suite.warnings
    assert warning.startswith(f'c.csv:2: this file is not Unicode. It was read as {encoding}, which gives "{word}".')


@pytest.mark.parametrize("encoding", ["utf-8", "cp1252"])
def test_one_accent_at_the_end_of_a_large_file_is_seen(load, encoding):
    content = table("Where is my order? " * 24_000) + "café,x\n"
    suite = load(content.encode(encoding), "c.csv")
    assert len(content) > 450_000 and suite.runs[0].cases[-1].input == "café"
    assert len(suite.warnings) == (encoding == "cp1252")


@pytest.mark.parametrize(
    "question", ["\x1b[31mred\x1b[0m", "\x1b$Bab\x1b(B", "a+AGE-b ~{x~}", "<meta charset=sjis>a\\~"]
)
def test_ascii_is_never_taken_for_another_encoding(load, question):
    suite = load(table(question).encode(), "c.csv")
    assert (suite.runs[0].cases[0].input, suite.warnings) == (question, [])


CASE = {"input": GREEK, "expected": "x"}
FILES = {
    "c.csv": table(GREEK),
    "c.jsonl": json.dumps(CASE, ensure_ascii=False),
    "c.json": json.dumps([CASE], ensure_ascii=False),
    "c.yaml": f"- input: {GREEK}\n  expected: x\n",
}


@pytest.mark.parametrize("name", FILES)
def test_a_named_encoding_overrules_the_guess_and_is_recorded(load, write, name):
    content = FILES[name].encode("cp1253")
    assert load(content, name).runs[0].cases[0].input != GREEK
    in_memory = {"cases": name, "encoding": "cp1253"}
    for suite in (
        load(content, name, encoding="windows-1253"),
        load(f"cases: {name}\nencoding: windows-1253"),
        load(f"cases: {name}\nencoding: utf-8", encoding="cp1253"),
        suite_in_memory(in_memory, write(name, content).parent.resolve(), Overrides(), ()),
    ):
        assert suite.runs[0].cases[0].input == GREEK
        assert [warning.endswith('read as cp1253, which gives "Πού".') for warning in suite.warnings] == [True]


def test_a_named_encoding_is_of_the_file_that_holds_the_cases(load, write):
    inline = f"cases: [{{input: '{GREEK}', expected: x}}]"
    assert load(inline.encode("cp1253"), encoding="cp1253").runs[0].cases[0].input == GREEK
    assert load(f"encoding: cp1253\n{inline}".encode("cp1253")).runs[0].cases[0].input == GREEK
    write("c.csv", table(GREEK).encode("cp1253"))
    assert load("name: Café\ncases: c.csv", encoding="cp1253").name == "Café"


def test_a_suite_in_a_code_page_is_read_as_typed(cases):
    assert cases(f"cases:\n- input: {CZECH}\n  expected: Přijde zítra\n".encode("cp1250"))[0].input == CZECH


@pytest.mark.parametrize("name", ["klingon", "base64", "[a]"])
def test_an_unknown_encoding_is_refused_where_it_is_named(refusal, write, name):
    write("c.csv", table("Hi"))
    assert refusal(f"cases: c.csv\nencoding: {name}").startswith("suite.yaml:2: unknown encoding")
    assert refusal(table("Hi"), "c.csv", encoding=name).startswith(f'--encoding: unknown encoding "{name}"')


def test_the_encoding_is_said_however_many_other_warnings_there_are(load):
    rows = "".join(f"{CZECH} {n},The parcel number {n} will be with you by tomorrow morning.\n" for n in range(30))
    assert "read as cp1250" in load(f"question,answer\n{rows}".encode("cp1250"), "c.csv").warnings[0]
