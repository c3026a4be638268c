"""The user's own login to an agent, which a trial gets a copy of."""

import re
from collections.abc import Mapping
from pathlib import Path

from housecall.errors import UsageError
from housecall.home import private_folder, write_private
from housecall.targets.agents.adapter import Adapter


def read_login(adapter: type[Adapter], env: Mapping[str, str]) -> bytes:
    """Raises UsageError."""
    variable, within = adapter.login_moved
    path = Path(env[variable], within) if env.get(variable) else Path(env.get("HOME", "/"), adapter.login)
    try:
        return path.read_bytes()
    except OSError as error:
        raise UsageError(
            f"use_login copies {adapter.program}'s login from {path}: {error.strerror}. A login in the system's "
            f"keychain cannot be copied. Sign in to {adapter.program}, or remove use_login and export a key."
        ) from None


def secrets_of(login: bytes) -> list[str]:
    """Whatever in the file is long enough to be a key or a token."""
    return re.findall(r"[\w.+/=~-]{20,}(?![\w.+/=~-]*\"?\s*:)", login.decode(errors="replace"), re.ASCII)


def copy_login(adapter: type[Adapter], env: Mapping[str, str], home: Path) -> None:
    private_folder((home / adapter.login).parent)
    write_private(home / adapter.login, read_login(adapter, env))
