"""Run the YAML parser, and put its complaints in words that say what to change."""

import re
from collections.abc import Iterator
from typing import Any

from ruamel.yaml import YAML
from ruamel.yaml.error import MarkedYAMLError
from ruamel.yaml.reader import ReaderError
from ruamel.yaml.scanner import Scanner

from housecall.suites.document import SuiteError, TextFile, at


class TabScanner(Scanner):
    def scan_to_next_token(self) -> None:
        super().scan_to_next_token()
        while self.reader.peek() == "\t":
            length = self._blanks_ahead()
            # Where a key could begin, the tab would decide what it belongs to.
            if self.allow_simple_key and self.reader.peek(length) not in "#\n\0":
                return
            self.reader.forward(length)
            super().scan_to_next_token()

    def scan_plain_spaces(self, indent: Any, start_mark: Any) -> Any:
        length = self._blanks_ahead()
        blanks, ends_line = self.reader.prefix(length), self.reader.peek(length) == "\n"
        if "\t" in blanks:
            self.reader.forward(length)
            if not ends_line:
                return [blanks]
        return super().scan_plain_spaces(indent, start_mark)

    def _blanks_ahead(self) -> int:
        length = 0
        while self.reader.peek(length) in " \t":
            length += 1
        return length


# A space from a web page or an input method, where YAML needs a plain one: as indentation, or after "-" or "key:".
ODD_SPACE = re.compile(r"^[ -]*+(?:\w++:)?([\u00a0\u2000-\u200b\u202f\u3000])", re.MULTILINE)
_PAST_UNICODE = re.compile(r"\\U(?!000|0010)[0-9a-fA-F]{8}")
_INDENTATION = "this does not line up with the lines above. Check the indentation, and that quotes enclose all the text"
_ESCAPE = r"in double quotes a backslash begins an escape. Write \\, or use single quotes"
_VERSION = "only versions 1.1 and 1.2 are known. Remove the %YAML line"
_ADVICE = {
    r"'\t'": "YAML does not allow a tab here. Use spaces",
    "mapping values are not allowed": 'unexpected ": ". Put text that holds one in quotes, or check the indentation',
    "sequence entries are not allowed": 'unexpected "- ". Begin a list on a line of its own, or put the text in quotes',
    "escape": _ESCAPE,
    "incompatible YAML": _VERSION,
    "cannot start any token": "text that begins with @, % or ` needs quotes",
    "<block end>": _INDENTATION,
    "'-' indicator": _INDENTATION,
    "<document start>": _INDENTATION,
}
# The parser notices these long after their cause, so the line to show is where they began.
_UNFINISHED = {
    "quoted scalar": "the quote that opens here is never closed. Close it",
    "flow sequence": 'the "[" here is not closed, or lacks a comma. Fix the list, or put the text in quotes',
    "flow mapping": 'the "{" here is not closed, or lacks a comma. Fix it, or put the text in quotes',
    "simple key": 'this line has no "key: ". Add the colon and a space, or indent it if it continues the line above',
    "an alias": "text that begins with * needs quotes",
    "an anchor": "text that begins with & needs quotes",
    "a tag": "text that begins with ! needs quotes",
}


def parse_events(file: TextFile) -> Iterator[Any]:
    yaml = YAML(typ="safe", pure=True)
    yaml.Scanner = TabScanner
    try:
        yield from yaml.parse(file.text)
        return
    except ReaderError as error:
        line = file.text.count("\n", 0, error.position) + 1
        code = ord(file.text[error.position])
        advice = f"it holds the control character U+{code:04X}. Remove it, or write \\u{code:04x} in double quotes"
    except MarkedYAMLError as error:
        line, advice = _advise(error)
        # The parser takes a line with an odd space for text, and may stumble only on the next.
        nearby = list(enumerate(file.text.split("\n", line)[:line], 1))[-2:]
        odd = ((number, odd_space_advice(found)) for number, text in nearby if (found := ODD_SPACE.match(text)))
        line, advice = next(odd, (line, advice))
    except (ValueError, OverflowError):
        escape = _PAST_UNICODE.search(file.text)
        line, advice = file.text.count("\n", 0, escape.start() if escape else 0) + 1, _ESCAPE
    except AssertionError:
        line, advice = 1, _VERSION
    raise SuiteError(at(file.path, min(line, file.text.rstrip().count("\n") + 1), f"not valid YAML: {advice}."))


def odd_space_advice(found: re.Match[str]) -> str:
    return f"this line has the special space U+{ord(found[1]):04X} where a plain one belongs. Retype it"


def _advise(error: MarkedYAMLError) -> tuple[int, str]:
    problem, context = error.problem or "", error.context or ""
    line = (error.problem_mark or error.context_mark).line + 1
    for words, advice in _ADVICE.items():
        if words in problem:
            return line, advice
    for words, advice in _UNFINISHED.items():
        if words in context:
            return error.context_mark.line + 1, advice
    return line, f"{problem}. Check the indentation and brackets, and put text with punctuation in quotes"
