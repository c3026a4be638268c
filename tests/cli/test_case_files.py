"""A file of cases, run with no suite."""

from tests.support.spreadsheets import with_shared_texts, workbook


def test_a_workbook_needs_nothing_but_a_target(cli, agent):
    agent.answer = lambda body, request: f"You said {body['message']}"
    rows = [["March"], ["Nr", "Frage", "Answer"], [1, "007", "007"], [2, "Hi", "Bye"]]
    (cli.project / "cases.xlsx").write_bytes(workbook(Old=[["Frage"], ["x"]], New=rows))
    columns = ("--column", "input=Frage", "--column", "id=Nr")
    ran = cli("run", "cases.xlsx", "--target", agent.chat, "--sheet", "New", *columns, "--json", code=1)
    assert {case: result["outcome"] for case, result in ran.results.items()} == {"1": "pass", "2": "fail"}
    assert '"March" is above the header' in ran.stderr


def test_the_workbook_librarys_remarks_are_not_shown(cli):
    no_named_style = "<cellXfs><xf/></cellXfs>"
    content = with_shared_texts(["<t>input</t>", "<t>ideal</t>"], [[0, 1], [0, 0]], no_named_style)
    (cli.project / "cases.xlsx").write_bytes(content)
    assert "Warning" not in cli("validate", "cases.xlsx").stderr
