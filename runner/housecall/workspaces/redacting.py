"""Take known secrets out of a file that is never whole in memory."""

import codecs
from collections.abc import Iterable, Iterator

from housecall.redaction import Redactor

# No secret is longer, in any of its spellings.
_REACH_CHARS = 16_384


def redact_stream(chunks: Iterable[bytes], redact: Redactor) -> Iterator[bytes]:
    """Bytes that are not UTF-8 pass as they are."""
    decoder, text = codecs.getincrementaldecoder("utf-8")("surrogateescape"), ""
    for chunk in chunks:
        text += decoder.decode(chunk)
        last = len(text) - _REACH_CHARS
        places = range(last, max(last - _REACH_CHARS, _REACH_CHARS), -1)
        if cut := next((at for at in places if _splits_nothing(text, at, redact)), 0):
            yield redact(text[:cut]).encode(errors="surrogateescape")
            text = text[cut:]
    yield redact(text + decoder.decode(b"", final=True)).encode(errors="surrogateescape")


def overwrite_stream(chunks: Iterable[bytes], redact: Redactor) -> Iterator[bytes]:
    """For any other file, whose size stays. Each part is searched together with what is on either side of it."""
    reach, window, done = 2 * _REACH_CHARS, b"", 0
    for chunk in chunks:
        window += chunk
        if (end := len(window) - reach) > max(done, reach):
            yield redact.overwrite(window)[done:end]
            window, done = window[end - reach :], reach
    yield redact.overwrite(window)[done:]


def _splits_nothing(text: str, at: int, redact: Redactor) -> bool:
    before, after = text[at - _REACH_CHARS : at], text[at : at + _REACH_CHARS]
    return redact(before) + redact(after) == redact(before + after)
