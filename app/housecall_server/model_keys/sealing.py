"""Encrypt and decrypt a model key. `cryptography` is imported late, since most servers never need it."""

import base64
import os
import secrets
from contextlib import suppress
from functools import lru_cache
from pathlib import Path
from typing import TYPE_CHECKING

from filelock import FileLock

from housecall_server.disk import private_file
from housecall_server.errors import Conflict, StartupError
from housecall_server.settings import Settings

if TYPE_CHECKING:
    from cryptography.hazmat.primitives.ciphers.aead import AESGCM

_NONCE_BYTES = 12


class Undecryptable(Exception):
    """The server's secret is not the one that the key was saved under."""


def seal(key: str, team_id: str, provider: str, settings: Settings) -> str:
    """Bound to its team and provider, so that a row which is copied to another cannot be opened there."""
    try:
        secret = _secret(settings) or _make_secret(settings.secret_key_file)
    except OSError as error:
        raise Conflict(
            f"The server cannot keep its secret in a file: {error.strerror}. Set HOUSECALL_SECRET_KEY on the server."
        ) from None
    nonce = secrets.token_bytes(_NONCE_BYTES)
    return base64.b64encode(nonce + _cipher(secret, team_id).encrypt(nonce, key.encode(), provider.encode())).decode()


def unseal(sealed: str, team_id: str, provider: str, settings: Settings) -> str:
    from cryptography.exceptions import InvalidTag

    for find in (_secret, _fallback):
        with suppress(InvalidTag, ValueError, OSError):
            if secret := find(settings):
                data = base64.b64decode(sealed)
                nonce, encrypted = data[:_NONCE_BYTES], data[_NONCE_BYTES:]
                return _cipher(secret, team_id).decrypt(nonce, encrypted, provider.encode()).decode()
    raise Undecryptable


def has_secret(settings: Settings) -> bool:
    """Whether there is one yet. Raises StartupError if its file is there and cannot be read."""
    try:
        return bool(_secret(settings))
    except OSError as error:
        raise StartupError(
            f"Cannot read the secret in {settings.secret_key_file}: {error.strerror}. "
            "Correct HOUSECALL_SECRET_KEY_FILE, or set HOUSECALL_SECRET_KEY."
        ) from None


@lru_cache(maxsize=1024)
def _cipher(secret: bytes, team_id: str) -> "AESGCM":
    from cryptography.hazmat.primitives.ciphers.aead import AESGCM
    from cryptography.hazmat.primitives.kdf.scrypt import Scrypt

    # Slow on purpose: the secret may be a phrase that a person chose.
    return AESGCM(Scrypt(salt=team_id.encode(), length=32, n=2**14, r=8, p=1).derive(secret))


def _secret(settings: Settings) -> bytes | None:
    if settings.secret_key:
        return os.fsencode(settings.secret_key.get_secret_value()).strip()
    return _read(settings.secret_key_file) if settings.secret_key_file else None


def _fallback(settings: Settings) -> bytes | None:
    secret = settings.fallback_secret_key
    return os.fsencode(secret.get_secret_value()).strip() if secret else None


def _read(path: Path) -> bytes | None:
    return path.read_bytes().strip() if path.exists() else None


def _make_secret(path: Path | None) -> bytes:
    """Under a lock, since several servers may share one home, and synced, since the keys are lost without it."""
    if path is None:
        raise Conflict("The server has no secret to encrypt keys with. Set HOUSECALL_SECRET_KEY on the server.")
    with FileLock(f"{path}.lock", mode=0o600):
        if earlier := _read(path):
            return earlier
        secret = secrets.token_hex(32).encode()
        with private_file(path) as file:
            file.write(secret + b"\n")
        return secret
