"""The bytes of a user's file as text."""

import codecs
from typing import NamedTuple

# These read some plain ASCII as other text: escape sequences as Japanese, or a backslash as a yen sign.
_CHANGE_ASCII = ("iso2022_jp_2", "iso2022_jp_2004", "iso2022_jp_ext", "shift_jis_2004")
# As a candidate, Greek wins short Western files that hold "é" and "€". A Greek file has to name its encoding.
_GREEK = "cp1253"


class Decoded(NamedTuple):
    """Every line of `text` ends in a bare line feed. `code_page` is its encoding, unless that was Unicode."""

    text: str
    code_page: str | None


def decode(data: bytes, encoding: str | None = None) -> Decoded:
    """In the given encoding, or else in the one that chardet finds. Raises UnicodeError."""
    encoding = codecs.lookup(encoding or _detect(data)).name
    text = data.decode(encoding).replace("\r\r\n", "\n").replace("\r\n", "\n").replace("\r", "\n")
    # DOS programs end a file with Ctrl-Z.
    text = text.lstrip("\ufeff").removesuffix("\x1a")
    return Decoded(text, None if encoding.startswith("utf") or text.isascii() else encoding)


def _detect(data: bytes) -> str:
    import chardet

    found = chardet.detect(
        data,
        max_bytes=len(data) or 1,
        # With DOS, Mac and ISO code pages among the candidates, short Windows-1252 files are misread far more often.
        encoding_era=chardet.EncodingEra.MODERN_WEB,
        exclude_encodings=(*_CHANGE_ASCII, _GREEK),
        prefer_superset=True,
        compat_names=False,
    )
    # It names none for text with many control characters, such as a terminal's colours.
    return found["encoding"] or "utf-8"


def is_encoding(name: str) -> bool:
    try:
        "a".encode(name)
    except (LookupError, ValueError):
        return False
    return True
