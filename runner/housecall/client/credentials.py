"""The logins and pairings that this home holds, each filed under the server that issued it."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from filelock import FileLock
from pydantic import BaseModel, ConfigDict, Field

from housecall.errors import UsageError
from housecall.system.files import write_private

TOKEN_PATTERN = r"[A-Za-z0-9_-]+"


class Credential(BaseModel):
    """A person's API key, or the pairing of the device with `device_id`."""

    model_config = ConfigDict(extra="allow", defer_build=True)

    server: str
    token: str = Field(pattern=f"^{TOKEN_PATTERN}$", repr=False)
    user: str
    device_id: str | None = None
    project: str | None = None


class Credentials(BaseModel):
    """Oldest first, with at most one for each server and device."""

    model_config = ConfigDict(extra="allow", defer_build=True)

    credentials: list[Credential] = []

    def find(self, server: str | None = None, device_id: str | None = None) -> Credential | None:
        """The newest pairing of this device, or without one the newest login; on this server, or on any."""
        matching = (held for held in reversed(self.credentials) if held.device_id == device_id)
        return next((held for held in matching if server in (None, held.server)), None)


def load(home: Path) -> Credentials:
    """Needs no lock, since the file is only ever replaced whole."""
    path = _path(home)
    try:
        return Credentials.model_validate_json(path.read_bytes())
    except FileNotFoundError:
        return Credentials()
    except OSError as error:
        raise UsageError(f"Cannot read {path}: {error.strerror}. It must be a file that you own.") from None
    except ValueError:
        raise UsageError(f"{path} is damaged. Delete it, then run housecall login or housecall pair again.") from None


def remember(home: Path, credential: Credential) -> Credential | None:
    """Store it, and give the one that it replaces."""
    with _editing(home) as stored:
        if replaced := stored.find(credential.server, credential.device_id):
            stored.credentials.remove(replaced)
        stored.credentials.append(credential)
    return replaced


def forget(home: Path, credential: Credential) -> None:
    """Only this very one: another command may have stored its successor meanwhile."""
    with _editing(home) as stored:
        stored.credentials = [held for held in stored.credentials if held.token != credential.token]


@contextmanager
def _editing(home: Path) -> Iterator[Credentials]:
    try:
        with FileLock(home / "credentials.lock"):
            stored = load(home)
            yield stored
            write_private(_path(home), stored.model_dump_json(indent=2, exclude_none=True).encode())
    except OSError as error:
        raise UsageError(f"Cannot write {_path(home)}: {error.strerror}. Put that right, and try again.") from None


def _path(home: Path) -> Path:
    return home / "credentials.json"
