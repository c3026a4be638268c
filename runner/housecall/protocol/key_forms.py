"""Find keys in any text by the forms that their issuers give them."""

import re
from collections.abc import Iterator

from housecall.protocol.tokens import looks_random

_END = r"(?![\w-])"
# Each starts with a literal, which `re` finds many times faster than it tries a choice between several.
# None relies on a character that JSON escapes, so each also finds its key in JSON.
_FORMS = (
    rf"(?P<key>sk[-_][\w-]{{20,300}}+){_END}",  # OpenAI, Anthropic, OpenRouter, DeepSeek and Stripe
    rf"(?P<key>gsk_\w{{40,100}}){_END}",  # Groq
    rf"(?P<key>AIza[\w-]{{35}}){_END}",  # Google
    rf"(?P<key>hf_[A-Za-z0-9]{{30,100}}){_END}",  # Hugging Face
    rf"(?P<key>g(?:h[pousr]_|ithub_pat_|lpat-)[\w-]{{20,300}}+){_END}",  # GitHub and GitLab
    rf"(?P<key>xox[abeprs]-[\w-]{{20,300}}+){_END}",  # Slack
    r"(?P<key>eyJ[\w-]{8,500}+\.eyJ[\w-]{8,8000}+\.[\w-]{16,2000})",  # a signed JSON Web Token
    r"-----BEGIN [A-Z ]{0,20}PRIVATE KEY-----(?P<key>[A-Za-z0-9+/=\s\\]{64,8000})",
    r"Bearer (?P<key>[\w.~+/=-]{20,8000})",
    r"://[\w.%+-]{0,200}:(?P<key>[\w.%+~!*=-]{8,500})@",  # the password of an address
    r"=(?:(?<=[?&;]sig=)|(?<=[?&;-][Ss]ignature=)|(?<=[?&;_-][Tt]oken=)|(?<=[?&;_]key=))(?P<key>[\w.%+~-]{16,4000})",
)
_IN_TEXT = tuple(re.compile(form, re.ASCII) for form in _FORMS)
_IN_BYTES = tuple(re.compile(form.encode()) for form in _FORMS)
_SHORTEST_CHARS = 13
# A key does not start within a word. The letters of an escape are no word.
_WITHIN_A_WORD = re.compile(r"(?<=[A-Za-z0-9])(?<!\\[nrt])(?<!%[0-9A-F]{2})")


def find_keys(text: str) -> Iterator[tuple[int, int]]:
    """Where each starts and ends. Two may overlap."""
    for form in _IN_TEXT if len(text) >= _SHORTEST_CHARS else ():
        for found in form.finditer(text):
            start, end = found.span("key")
            if looks_random(found["key"]) and not (start == found.start() and _WITHIN_A_WORD.match(text, start)):
                yield start, end


def may_hold_keys(data: bytes) -> bool:
    return any(form.search(data) for form in _IN_BYTES)
