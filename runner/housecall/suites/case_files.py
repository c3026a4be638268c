"""Find and read the file that a suite's `cases` names."""

from pathlib import PureWindowsPath

from housecall.paths import contained
from housecall.protocol.text import suggest
from housecall.suites.document import Document
from housecall.suites.problems import SuiteError, quote
from housecall.suites.read import JSON_LINES_SUFFIXES, read_document

_SUFFIXES = (*JSON_LINES_SUFFIXES, ".json", ".yaml", ".yml")
TABLE_SUFFIXES = (".csv", ".tsv", ".xlsx", ".xls", ".parquet")


def read_case_file(suite: Document, name: str) -> Document:
    """A document whose value is a list that is not empty."""

    def refuse(message: str) -> SuiteError:
        return SuiteError(suite.say(("cases",), message))

    folder, written = suite.file.path.parent, PureWindowsPath(name)
    try:
        contained(folder, name)
    except ValueError as error:
        advice = "Keep the cases in the suite's folder, and name them relative to it."
        raise refuse(f"{quote(name)} {error}. {advice}") from None
    suffix = written.suffix.lower()
    if suffix in TABLE_SUFFIXES:
        raise refuse(f"cases cannot be read from a {suffix} file yet. Save them as .jsonl, one case on each line.")
    if suffix not in _SUFFIXES:
        raise refuse(f'"cases" must be a list, or the name of a .jsonl, .json or .yaml file, not {quote(name)}.')
    path = folder.joinpath(*written.parts)
    try:
        if not path.exists():
            others = [other.name for other in path.parent.glob("*") if other.suffix in _SUFFIXES]
            others = [other for other in others if other != suite.file.path.name]
            advice = suggest(path.name, others) if others else "Paths are relative to the suite file."
            raise refuse(f"there is no file {quote(name)}. {advice}")
    except OSError as error:
        raise refuse(f"{quote(name)} cannot be read: {error.strerror}. Check its name and permissions.") from None

    cases = read_document(path, already_read=suite.file.size)
    if not cases.value:
        raise SuiteError(cases.say((), 'there are no cases here. Add one, such as {"input": "Hi", "expected": "Hi"}.'))
    if not isinstance(cases.value, list):
        advice = "Make it a list, or use a .jsonl file with one case on each line."
        raise SuiteError(cases.say((), f"a file of cases holds nothing but their list. {advice}"))
    return cases
