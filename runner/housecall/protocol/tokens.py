"""Tell a token from words by how it is spelled, and hide the tokens in a URL's path."""

import hashlib
import re

from housecall.protocol.templates import PLACEHOLDER

_UUID = re.compile(r"[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}", re.IGNORECASE)
_RUN = re.compile(r"[A-Za-z0-9]{8,}")
_PIECE = re.compile(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])|[0-9]+")
_READABLE = re.compile(r"(?=.*[aeiouyAEIOU])(?!.*[^aeiouyAEIOU]{5})[A-Z]?[a-z]{2,}")
_NUMBERED_WORDS = re.compile(r"(?:[A-Z]?[a-z]{3,}+){1,3}[0-9]{1,4}")
_UNPRONOUNCEABLE = re.compile(r"[b-df-hj-np-tv-xz]{6}|q[^u]", re.IGNORECASE)

_PATH = re.compile(r"(?:[^/?#]*//)?[^/?#]*(?P<path>[^?#]*)")
_PATH_PART = re.compile(rf"{PLACEHOLDER.pattern}|\[hidden-\w+\]|(?P<part>[^/:;=,${{}}]+)")
_BEFORE_A_TOKEN = re.compile(r"(?:token|key|secret|sig|signature)s?[/=:]$", re.IGNORECASE)
_LOWERCASE_WORDS = re.compile(r"(?:[a-z]{1,12}+(?:[_-]|$)){1,2}")
# Enough to tell a team's targets apart, and too little to confirm a guess at the token.
_HASH_DIGITS = 6


def looks_random(text: str) -> bool:
    """Whether a machine made a part of it. Names like assistant-3.1-2024-07-18 and getOrderStatusV2 do not count."""
    return bool(_UUID.search(text)) or any(map(_is_random, _RUN.findall(text)))


def is_word(text: str) -> bool:
    """Whether it could be one word of a sentence."""
    in_one_case = text.islower() or text.isupper() or text.istitle()
    return len(text) <= 12 and text.isalpha() and in_one_case and not _UNPRONOUNCEABLE.search(text)


def _is_random(run: str) -> bool:
    if run.isdigit():
        return len(run) >= 16
    if len(run) < 20 and _NUMBERED_WORDS.fullmatch(run) and not _UNPRONOUNCEABLE.search(run):
        return False
    digits, pieces = sum(map(str.isdigit, run)), _PIECE.findall(run)
    if digits >= 3 or len(run) < 2 * len(pieces):
        return True
    is_odd = len(run) < 3.2 * len(pieces) or any(len(each) > 7 and _UNPRONOUNCEABLE.search(each) for each in pieces)
    in_words = sum(len(each) for each in pieces if _READABLE.fullmatch(each))
    is_odd |= not run.isupper() and in_words < 0.6 * len(run)
    return (len(run) >= 12 and is_odd) or max(map(len, pieces)) >= 28


def tokens_in_path(url: str) -> list[str]:
    """The parts of the path that look random, or that follow a part such as /token/."""
    return [found[0] for found in _tokens(url)]


def without_tokens(url: str) -> str:
    """With a short hash in place of each token of the path, so that two URLs still differ."""
    for found in reversed(_tokens(url)):
        digest = hashlib.sha256(found[0].encode(errors="replace")).hexdigest()[:_HASH_DIGITS]
        url = f"{url[: found.start()]}[hidden-{digest}]{url[found.end() :]}"
    return url


def _tokens(url: str) -> list[re.Match[str]]:
    start, end = _PATH.match(url).span("path")  # type: ignore[union-attr]

    def is_token(found: re.Match[str]) -> bool:
        part = found["part"] or ""
        is_announced = len(part) >= 8 and _BEFORE_A_TOKEN.search(url, start, found.start())
        return looks_random(re.sub("%[0-9A-F]{2}", "-", part)) or bool(
            is_announced and not _LOWERCASE_WORDS.fullmatch(part)
        )

    return list(filter(is_token, _PATH_PART.finditer(url, start, end)))
