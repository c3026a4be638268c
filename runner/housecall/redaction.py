"""Take known secrets out of whatever leaves the device."""

import base64
import json
import re
from collections.abc import Iterable, Iterator, Mapping
from urllib.parse import quote, quote_plus, unquote

from housecall.protocol.text import CUT, dump_json, well_formed

MASK = "[redacted]"

# Shorter values are placeholders such as "none", and masking them would mangle ordinary text.
MIN_SECRET_CHARS = 8
# So much of a secret beside a cut is masked too. Lower, and ordinary words begin to match.
_MIN_FRAGMENT_CHARS = 4
_ENCODINGS = ("utf-8", "utf-16-le", "utf-16-be")

_SECRET_NAME = re.compile(
    r".*_API_(KEY|TOKEN)|AWS_(SECRET_ACCESS_KEY|SESSION_TOKEN|BEARER_TOKEN_BEDROCK)"
    r"|HOUSECALL_((FALLBACK_)?SECRET_KEY|METRICS_TOKEN|DATABASE_URL)"
)
_ADDRESS_NAME = re.compile(r".*_(PROXY|BASE_URL|API_BASE|ENDPOINT)", re.IGNORECASE)
# Not a URL parser: the password of a malformed address is as secret as any.
_LOGIN = re.compile(r"(?:\w+://)?(?P<user>[^:]*):(?P<password>.+)@(?P<host>[^@]*)", re.DOTALL)
_OUR_TOKEN = re.compile(r"hc(?:_live|ev|r)_[\w-]{16,}", re.ASCII)
_OUR_TOKEN_DUMPED = re.compile(_OUR_TOKEN.pattern.encode())


def secrets_in(env: Mapping[str, str]) -> list[str]:
    secrets = [value for name, value in env.items() if _SECRET_NAME.fullmatch(name)]
    for name, value in env.items():
        if _ADDRESS_NAME.fullmatch(name) and (login := _LOGIN.fullmatch(value.strip())):
            # A password too short to mask on its own is still masked beside its user or its host.
            forms = login["password"], f"{login['user']}:{login['password']}"
            secrets += [*forms, *map(unquote, forms)]
            if len(forms[1]) < MIN_SECRET_CHARS:
                secrets.append(f"{forms[1]}@{login['host']}")
    return secrets


class Redactor:
    def __init__(self, secrets: Iterable[str] = ()) -> None:
        self._forms: list[str] = []
        self._seeds: set[str] = set()
        self._dumped: set[bytes] = set()
        self._names: dict[str, str] = {}
        self.add(*secrets)

    def rename(self, label: str, name: str) -> None:
        """Wherever a target's label would leave the device, its name does."""
        self._names[label] = name
        self._dumped.add(_as_dumped(label))

    def add(self, *secrets: str) -> None:
        forms = {form for secret in secrets for form in _spellings(secret) if len(form) >= MIN_SECRET_CHARS}
        # Longest first, so that a secret which contains another is masked whole.
        self._forms = sorted(forms.union(self._forms), key=len, reverse=True)
        self._dumped |= set(map(_as_dumped, forms))
        size = _MIN_FRAGMENT_CHARS
        self._seeds |= {form[at : at + size] for form in forms for at in range(len(form) - size + 1)}

    def __call__(self, text: str) -> str:
        if len(text) <= _MIN_FRAGMENT_CHARS:
            return text
        for label, name in self._names.items():
            text = text.replace(label, name)
        for form in self._forms:
            if form in text:
                text = text.replace(form, MASK)
        if "hc" in text:
            text = _OUR_TOKEN.sub(MASK, text)
        return self._mask_fragments(text) if CUT in text else text

    def overwrite(self, data: bytes) -> bytes:
        """For what is not UTF-8 text. The size stays, since such formats count on offsets."""
        for form in self._forms:
            for encoding in _ENCODINGS:
                data = data.replace(found := form.encode(encoding), _stars(len(found), encoding))
        return _OUR_TOKEN_DUMPED.sub(lambda token: b"*" * len(token[0]), data)

    def may_change(self, dumped: bytes) -> bool:
        """False if no text within this JSON, as `dump_json` wrote it, would be changed. One pass for them all."""
        if CUT.encode() in dumped or _OUR_TOKEN_DUMPED.search(dumped):
            return True
        return any(form in dumped for form in self._dumped)

    def _mask_fragments(self, text: str) -> str:
        size = _MIN_FRAGMENT_CHARS
        pieces = text.split(CUT)
        for index, piece in enumerate(pieces):
            # A fragment begins and ends with a few characters of some secret. Nearly every piece stops here.
            if index > 0 and piece[:size] in self._seeds:
                shared = max(_overlap(form, piece) for form in self._forms)
                piece = MASK + piece[shared:] if shared else piece
            if index < len(pieces) - 1 and piece[-size:] in self._seeds:
                shared = max(_overlap(piece, form) for form in self._forms)
                piece = piece[:-shared] + MASK if shared else piece
            pieces[index] = piece
        return CUT.join(pieces)


def _stars(size: int, encoding: str) -> bytes:
    return ("*" * size).encode(encoding)[:size]


def _as_dumped(text: str) -> bytes:
    return dump_json(well_formed(text))[1:-1]


def _overlap(first: str, second: str) -> int:
    """The length of the longest end of `first` with which `second` starts, if it is long enough to matter."""
    seed = second[:_MIN_FRAGMENT_CHARS]
    start = first.find(seed, max(len(first) - len(second), 0)) if len(seed) == _MIN_FRAGMENT_CHARS else -1
    while start >= 0 and not second.startswith(first[start:]):
        start = first.find(seed, start + 1)
    return len(first) - start if start >= 0 else 0


def _spellings(secret: str) -> Iterator[str]:
    """The secret as programs print it: plain, line by line, escaped for JSON or a URL, and in base64."""
    secret = well_formed(secret).strip()
    if len(secret) < MIN_SECRET_CHARS:
        return
    yield secret
    yield " ".join(secret.split())
    yield from (line.strip() for line in secret.splitlines())
    for escaped in (json.dumps(secret)[1:-1], json.dumps(secret, ensure_ascii=False)[1:-1]):
        yield escaped
        yield escaped.replace("/", "\\/")
    yield repr(secret)[1:-1]
    yield quote(secret)
    yield quote(secret, safe="")
    yield quote_plus(secret)
    data = secret.encode()
    for encode in (base64.b64encode, base64.urlsafe_b64encode):
        yield encode(data).decode()
        # In a longer text it may begin at any of three offsets. Its whole groups do not depend on what surrounds it.
        for skip in range(3):
            whole = data[skip:]
            yield encode(whole[: len(whole) // 3 * 3]).decode()
