"""Decide which named values are secrets: variables, headers, parameters and attributes."""

import re
from collections.abc import Iterator
from enum import IntEnum
from functools import lru_cache
from typing import Any
from urllib.parse import parse_qsl, unquote

from housecall.protocol.key_forms import find_keys
from housecall.protocol.templates import PLACEHOLDER
from housecall.protocol.tokens import is_word, looks_random, tokens_in_path

# Shorter values are placeholders such as "none", and masking them would mangle ordinary text.
MIN_SECRET_CHARS = 8
# A variable may hold any address, with short ids in its path that are also in ordinary text.
_MIN_PATH_TOKEN_CHARS = 16


class Secrecy(IntEnum):
    """What a name says about its value."""

    NONE = 0
    IF_RANDOM = 1  # TOKEN_FOR_DEPLOYS, but also TOKEN_ENCODING
    LIKELY = 2  # SHOP_KEY, but also GROUPING_KEY
    SURE = 3


_NAME_WORD = re.compile(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])")
# These match a name's words, in lower case and with a space before each.
_SUFFIX = re.compile(r"( (prod|production|dev|staging|test|live|local|old|new|value|b|base|v|sha|json))+$")
_NEVER = re.compile(r" (public|publishable) |( (id|name|file|path|dir|sock|url|uri|model|type))$|^ pwd$")
_SURE = re.compile(
    r"(passw(or)?ds?|bearer token .*|passphrase|secrets?|token| authorization| cookie| credentials?"
    r"|(api|secret|private|access|signing|encryption) ?keys?)$"
)
_LIKELY = re.compile(r" (keys?|sig|signature|hmac|auth|pass|pwd|pw|pat|salt|jwt|bearer|tokens)$")
_NOT_A_LOCK = re.compile(r" (sort|partition|cache|idempotency|project|routing|object|foreign|(max|input|output)) \w+$")
_ANYWHERE = re.compile(r"passw|secret|token |apikey| (key|auth|credentials?|signature) ")

# What manuals and images use in place of a password.
STOCK_VALUE = re.compile(
    r"password|passwd|pass|secret|change[_-]?(me|it|this)|postgres(ql)?|mysql|admin|root|guest|example|test(ing)?|dummy"
    r"|none|null|true|false|empty|ollama|placeholder|anything|whatever|default|development|database|localhost|insecure"
    r"|disabled|required|optional|undefined|username|123456789?|\$(?-i:[A-Z_]+)",
    re.IGNORECASE,
)
_FILE = re.compile(r"(~|\.{1,2})/.*|/[\w. /-]*[._-][\w. /-]*|(/[a-z]+)+|[A-Za-z]:\\.*|[\w/-]+\.(pem|key|json|p12)")
_WORDS = re.compile(r"[A-Za-z]+([_. ,]+[A-Za-z]+)+")
_SCHEME = re.compile(r"(bearer|basic|token|bot|key|apikey) +", re.IGNORECASE)
_ADDRESS = re.compile(r"(?<![a-z])[a-z][a-z0-9+]*://[^\s\"']+", re.IGNORECASE)
_ADDRESS_NAME = re.compile(r".*_(PROXY|BASE_URL|API_BASE|ENDPOINT|DATABASE_URL)", re.IGNORECASE)
# Not a URL parser: the password of a malformed address is as secret as any.
_LOGIN = re.compile(r"(?:[\w+]+://)?(?P<user>[^:/]*):(?!//|\d+/.*/@)(?P<password>.+)@(?P<host>[^@]*)", re.DOTALL)
_LONE_USER = re.compile(r"[\w+]+://([^:/@]+):?@")
# NAME=value, "name": "value", Name: value and --name value.
_SETTING = re.compile(
    r"""(?<![\w.-])(?:(?P<name>[\w.-]++)(?:=|["']?:\s|":)|(?P<flag>--[\w-]++)\s)"""
    r"""(?=\s*(?:"(?P<double>[^"]*)"|'(?P<single>[^']*)'|(?P<bare>(?:(?:Bearer|Basic)(?: |%20))?[^\s;&,"']+)))"""
)


@lru_cache(maxsize=4096)
def secrecy_of(name: str) -> Secrecy:
    words = _SUFFIX.sub("", "".join(f" {word.lower()}" for word in _NAME_WORD.findall(name)))
    if _NEVER.search(words):
        return Secrecy.NONE
    if _SURE.search(words):
        return Secrecy.SURE
    if _LIKELY.search(words):
        return Secrecy.IF_RANDOM if _NOT_A_LOCK.search(words) else Secrecy.LIKELY
    return Secrecy.IF_RANDOM if _ANYWHERE.search(words) else Secrecy.NONE


@lru_cache(maxsize=4096)
def secrets_of(name: str, value: str) -> tuple[str, ...]:
    """The texts to mask because a variable has this value: by its name, or by the form of the value or of a part."""
    value = value.strip()
    found = [*_by_name(name, value), *secrets_within(value)]
    if _ADDRESS_NAME.fullmatch(name):
        found += _of_login(value)
    return tuple(dict.fromkeys(each for each in found if len(each) >= MIN_SECRET_CHARS))


def secrets_within(text: str) -> Iterator[str]:
    """In a command line, a connection string, an address or JSON."""
    yield from (text[start:end] for start, end in find_keys(text))
    for address in _ADDRESS.findall(text):
        yield from _of_login(address)
        yield from (token for token in tokens_in_path(address) if len(token) >= _MIN_PATH_TOKEN_CHARS)
    for found in _SETTING.finditer(text):
        value = found["double"] or found["single"] or found["bare"] or ""
        for spelling in {value, unquote(value), value.replace("\\n", "\n")}:
            yield from _by_name(found["name"] or found["flag"], spelling)


def secrets_in_url(url: str) -> Iterator[str]:
    """In the URL of a target, where any value that looks random counts."""
    yield from _of_login(url.partition("?")[0])
    for token in tokens_in_path(url):
        yield from (token, unquote(token))
    query = url.partition("?")[2].partition("#")[0]
    as_written = [pair.partition("=")[::2] for pair in query.split("&")]
    for name, value in [*parse_qsl(query), *as_written]:
        yield from secrets_in_header(name, value)


def secrets_in_header(name: str, value: str) -> Iterator[str]:
    """Or in a query's parameter. Names are often an API's own, so any value that looks random counts, but for an id."""
    if name.lower() == "cookie":
        for cookie in value.split(";"):
            yield from _of_password(*cookie.strip().partition("=")[::2])
        return
    yield from _by_name(name, value.strip())
    if secrecy_of(name) or not re.search(r"(id|name|model|version|type)$", name, re.IGNORECASE):
        parts = re.split(r"[\s,;\"]|(?<=\w)=(?=[^=])", PLACEHOLDER.sub(" ", value))
        yield from (part for part in parts if len(part) >= _MIN_PATH_TOKEN_CHARS and looks_random(part))


def secrets_in_json(value: Any, name: str = "") -> Iterator[str]:
    if isinstance(value, str):
        yield from secrets_of(name, value)
    elif isinstance(value, dict | list):
        for key, item in value.items() if isinstance(value, dict) else ((name, item) for item in value):
            yield from secrets_in_json(item, str(key))


def _by_name(name: str, value: str) -> Iterator[str]:
    secrecy = secrecy_of(name)
    if not secrecy or _FILE.fullmatch(value):
        return
    if scheme := _SCHEME.match(value):
        value, secrecy = value[scheme.end() :], Secrecy.SURE
    if secrecy is not Secrecy.SURE and "://" in value:
        return
    is_likely = secrecy is Secrecy.LIKELY and not (_WORDS.fullmatch(value) or value.isdigit())
    if secrecy is Secrecy.SURE or is_likely or looks_random(value):
        yield from _of_password(name, value, sure=secrecy is Secrecy.SURE)
        if name.lower().endswith(("keys", "tokens")) or secrecy is not Secrecy.SURE:  # a list, or t=1,v1=signature
            yield from filter(looks_random, re.split(r"[\s,;=]+", PLACEHOLDER.sub(" ", value)))


def _of_password(name: str, value: str, *, sure: bool = False) -> Iterator[str]:
    """One that is short is masked only beside its name. So is a word, unless it is `sure` to be a secret."""
    if len(value) < 4 or STOCK_VALUE.fullmatch(value) or PLACEHOLDER.search(value):
        return
    if sure or not is_word(value):
        yield value
    if len(value) < MIN_SECRET_CHARS or is_word(value):
        yield from (f"{name}{between}{value}" for between in ("=", ": ", "': '", '": "', '":"'))


def _of_login(address: str) -> Iterator[str]:
    if (user := _LONE_USER.match(address)) and looks_random(user[1]):
        yield user[1]
    if not (login := _LOGIN.fullmatch(address)):
        return
    user_name, password = login["user"], login["password"]
    if looks_random(user_name):
        yield user_name
    if STOCK_VALUE.fullmatch(password) or PLACEHOLDER.search(password):
        return
    # A password that cannot be masked on its own is still masked beside its user or its host.
    pair = f"{user_name}:{password}"
    forms = [pair if len(pair) >= MIN_SECRET_CHARS else f"{pair}@{login['host']}"]
    is_a_name = is_word(password) and password in (user_name, *re.split(r"\W", login["host"]))
    forms += [] if is_a_name else [password]
    yield from (*forms, *map(unquote, forms))
