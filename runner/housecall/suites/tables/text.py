"""A file's text, with what a person must be told about its encoding."""

import re

from housecall.decoding import Decoded, decode
from housecall.suites.tables.table import TableError, quote, say

OVERRULE = 'If that is wrong, save the file as UTF-8, or name its encoding with "encoding:" or --encoding.'
_NOT_TEXT = "this is not a text file. Save it as text, in UTF-8."
_NOT_ASCII = re.compile(r"[^\0-\x7f]")
_WORD = re.compile(r"\w{0,20}[^\0-\x7f]\w{0,20}")


def text_of(data: bytes, filename: str, encoding: str | None = None) -> Decoded:
    """Raises TableError."""
    try:
        decoded = decode(data, encoding)
    except UnicodeDecodeError as error:
        if not encoding and b"\0" in data:
            raise TableError(say(filename, None, _NOT_TEXT)) from None
        line = error.object[: error.start].count(b"\n") + 1
        cause = f"this line is not valid {(encoding or error.encoding).upper()}."
        raise TableError(say(filename, line, f"{cause} Retype it, or name the file's encoding.")) from None
    except UnicodeError:
        raise TableError(say(filename, None, _NOT_TEXT)) from None
    if "\0" in decoded.text:
        raise _nul(filename, decoded.text)
    return decoded


def encoding_warnings(decoded: Decoded, filename: str, *, guessed: bool) -> tuple[str, ...]:
    """Names an encoding that is not Unicode, with a word that shows whether it is the right one."""
    if not (decoded.code_page and (first := _NOT_ASCII.search(decoded.text))):
        return ()
    word = next(_WORD.finditer(decoded.text, max(first.start() - 20, 0)))[0]
    note = f"this file is not Unicode. It was read as {decoded.code_page}, which gives {quote(word)}."
    line = decoded.text.count("\n", 0, first.start()) + 1
    return (say(filename, line, f"{note} {OVERRULE}" if guessed else note),)


def _nul(filename: str, text: str) -> TableError:
    before = text[: text.index("\0")]
    if "\n" in before and "".join(before.split()).isprintable():
        cause = "this line holds a NUL character, as some exports leave. Remove it."
        return TableError(say(filename, before.count("\n") + 1, cause))
    return TableError(say(filename, None, _NOT_TEXT))
