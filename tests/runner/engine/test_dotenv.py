"""Keys from the project's .env are ours to use, beneath the shell's, and nobody else's."""

import pytest

from housecall.errors import UsageError
from housecall.system.project import read_dotenv

FILES_KEY, SHELLS_KEY = "key-from-the-file-123", "key-from-the-shell-456"
CASES = [{"id": "one", "input": "Hi", "checks": [{"type": "criteria", "criteria": ["Is polite"]}]}]


def read(folder, content):
    (folder / ".env").write_bytes(content if isinstance(content, bytes) else content.encode())
    return read_dotenv(folder)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
@pytest.mark.parametrize("ending", ["\n", "\r\n", "\r"])
def test_the_file_reads_alike_however_it_was_saved(tmp_path, encoding, ending):
    lines = ["A=1", "# clé", "export B = 'two words' # note", "", 'C="x#y"', "EMPTY=", "BARE"]
    assert read(tmp_path, ending.join(lines).encode(encoding)) == {"A": "1", "B": "two words", "C": "x#y"}


@pytest.mark.parametrize(
    ("encoding", "value"),
    [("cp1250", "Příliš žluťoučký kůň"), ("cp1252", "Größe"), ("utf-16-le", "Größe"), ("utf-32", "Größe")],
)
def test_a_value_is_read_as_it_was_typed(tmp_path, encoding, value):
    assert read(tmp_path, f"GREETING={value}\n".encode(encoding)) == {"GREETING": value}


def test_a_run_records_a_code_page_and_quotes_no_value(cli, agent):
    (cli.project / ".env").write_bytes("DB_PASSWORD=Größe\n".encode("cp1252"))
    run = cli("run", cli.suite(target=agent.chat, cases=[{"input": "Hi", "expected": "Hi"}]), "--json").run
    assert run["notes"] == ["The project's .env is not Unicode. It was read as cp1252. Save it as UTF-8 to be sure."]


def test_a_dollar_stays_a_dollar(tmp_path):
    assert read(tmp_path, "A=1\nB=pa$$${A}")["B"] == "pa$$${A}"


def test_a_line_for_another_tool_is_passed_over_in_silence(tmp_path, caplog):
    assert read(tmp_path, "source other.env\nA=1\n") == {"A": "1"}
    assert caplog.records == []


def test_a_virtual_environment_of_that_name_is_no_file_of_keys(tmp_path):
    (tmp_path / ".env").mkdir()
    assert read_dotenv(tmp_path) == {}


def test_a_file_that_is_not_text_is_named(tmp_path):
    with pytest.raises(UsageError, match=r"\.env .* UTF-8"):
        read(tmp_path, b"A=1\x00\x01\x02")


@pytest.mark.parametrize(("shell", "used"), [(None, FILES_KEY), (" ", FILES_KEY), (SHELLS_KEY, SHELLS_KEY)])
def test_the_shell_wins_and_either_key_is_redacted(cli, agent, scripted, shell, used):
    del cli.env["OPENAI_API_KEY"]
    cli.write(".env", f"OPENAI_API_KEY={FILES_KEY}\n")
    agent.answer = lambda body, request: f"I read {FILES_KEY} and {used}"
    suite = cli.suite(target=agent.chat, judge="gpt-4o", cases=CASES)
    done = cli("run", suite, "--json", env=shell and {"OPENAI_API_KEY": shell})
    assert [call.headers["Authorization"] for call in scripted.calls] == [f"Bearer {used}"]
    assert done.results["one"]["output"] == "I read [redacted] and [redacted]"
    assert FILES_KEY not in done.stdout + done.stderr


def test_a_child_gets_the_shells_variables_and_none_of_the_files(cli, scripted):
    """The judge goes through litellm, which left to itself would copy .env into our environment."""
    cli.write(".env", f"DEEPINFRA_API_KEY={FILES_KEY}\nDEEPINFRA_API_BASE={scripted.base_url}\n")
    cli.write("mine.py", "import os\ndef answer(message):\n    return ' '.join(os.environ)\n")
    suite = cli.suite(targets={"command": "cmd:env", "function": "py:mine:answer"}, judge="deepinfra/m", cases=CASES)
    runs = cli("run", suite, "--json", env={"OF_THE_SHELL": "1"}).report["runs"]
    outputs = [result["output"] for run in runs for result in run["results"]]
    found = [[name for name in ("OF_THE_SHELL", "DEEPINFRA", "LITELLM") if name in output] for output in outputs]
    assert found == [["OF_THE_SHELL"]] * 2
    assert [call.headers["Authorization"] for call in scripted.calls] == [f"Bearer {FILES_KEY}"] * 2
