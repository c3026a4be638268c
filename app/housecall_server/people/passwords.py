"""Passwords: the rules for a new one, and argon2. The library is imported on first use."""

import asyncio
import unicodedata

from housecall_server.errors import Invalid
from housecall_server.services import Services

MIN_CHARS = 12
MAX_CHARS = 256


def check_rules(password: str, email: str) -> None:
    """Length is what makes a password strong, so there is no rule about digits or symbols."""
    if len(password) < MIN_CHARS:
        raise Invalid(f"A password needs at least {MIN_CHARS} characters. A few unrelated words make a good one.")
    if len(password) > MAX_CHARS:
        raise Invalid(f"A password can have at most {MAX_CHARS} characters. Choose a shorter one.")
    if any(unicodedata.category(character) in ("Cc", "Cs") for character in password):
        raise Invalid("A password must be one line of UTF-8 text, without control characters. Choose another.")
    if password.strip().lower() == email or len(set(password)) < 4:
        raise Invalid("That password is too easy to guess. A few unrelated words make a good one.")


def hash_blocking(password: str) -> str:
    from argon2 import PasswordHasher

    return PasswordHasher().hash(_canonical(password))


async def hash_password(services: Services, password: str) -> str:
    async with services.hashing:
        return await asyncio.to_thread(hash_blocking, password)


async def matches(services: Services, stored: str | None, password: str) -> bool:
    """With no stored hash this does the same work, so that its time does not say whether an account exists."""
    async with services.hashing:
        return await asyncio.to_thread(_matches, stored, password[: MAX_CHARS * 4])


def _matches(stored: str | None, password: str) -> bool:
    from argon2 import PasswordHasher
    from argon2.exceptions import VerifyMismatchError

    if stored is None:
        hash_blocking(password)
        return False
    try:
        return PasswordHasher().verify(stored, _canonical(password))
    except VerifyMismatchError:
        return False


def _canonical(password: str) -> str:
    # Keyboards differ in whether "é" is one code point or two.
    return unicodedata.normalize("NFKC", password)
