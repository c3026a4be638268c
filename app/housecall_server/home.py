"""The home folder, and the first transaction of every process that uses it."""

import asyncio
import stat
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from filelock import FileLock, Timeout
from sqlalchemy import URL, Connection
from sqlalchemy.exc import DBAPIError

from housecall_server.auth import keys
from housecall_server.db.database import Database
from housecall_server.db.engines import open_engine
from housecall_server.disk import private_file
from housecall_server.errors import StartupError, first_line

# Long enough for another process to migrate a large database.
_LOCK_SECONDS = 300


@contextmanager
def setting_up(home: Path, url: URL) -> Iterator[Connection]:
    """A writing transaction, under the lock that lets several processes start at once on a new home."""
    engine = open_engine(url, writes=True)
    try:
        _make_private(home)
        with FileLock(home / "setup.lock", timeout=_LOCK_SECONDS, mode=0o600):
            if url.drivername == "sqlite" and url.database:
                # SQLite gives its other files the mode of this one.
                with suppress(FileExistsError):
                    Path(url.database).touch(0o600, exist_ok=False)
            with engine.begin() as db:
                yield db
    except Timeout:
        raise StartupError(f"Another process has been setting up {home} for minutes. Wait for it, or end it.") from None
    except DBAPIError as error:
        if url.drivername == "sqlite":
            advice = "Check that the file is a Housecall database and can be written, or move it away to start anew."
        else:
            advice = "Check HOUSECALL_DATABASE_URL, and that PostgreSQL is running."
        raise StartupError(f"Cannot use the database {url.database}: {first_line(error.orig)}. {advice}") from None
    except OSError as error:
        raise StartupError(
            f"Cannot use {error.filename or home}: {error.strerror}. "
            "Check that HOUSECALL_HOME, and any file in HOUSECALL_DATABASE_URL, can be written."
        ) from None
    finally:
        engine.dispose()


def _make_private(home: Path) -> None:
    home.mkdir(0o700, parents=True, exist_ok=True)
    mode = home.stat().st_mode
    # A sticky folder, such as the system's temporary one, is everybody's. A mounted volume may not be ours to change.
    if mode & 0o077 and not mode & stat.S_ISVTX:
        with suppress(PermissionError):
            home.chmod(0o700)


def local_key(db: Connection, home: Path) -> str:
    """An admin key of the local team, kept in the home and replaced once it no longer works."""
    team_id = keys.ensure_team(db, keys.LOCAL_TEAM)
    path = home / "local-key"
    with suppress(FileNotFoundError):
        key = path.read_text("ascii", errors="replace").strip()
        caller = keys.find_caller(db, key)
        if caller and (caller.team_id, caller.role) == (team_id, "admin"):
            return key
    key = keys.create_key(db, team_id, "admin", name=keys.LOCAL_KEY)
    with private_file(path) as file:
        file.write(f"{key}\n".encode())
    return key


@dataclass
class KeyKeeper:
    """Replaces the local key when it ends under a running server, whose machine would otherwise be locked out."""

    database: Database
    home: Path
    url: URL
    key: str
    on_new_key: Callable[[str], None]

    async def step(self) -> None:
        if await self.database.read(keys.find_caller, self.key) is None:
            key = await asyncio.to_thread(self._replace)
            self.on_new_key(key)
            self.key = key

    def _replace(self) -> str:
        with setting_up(self.home, self.url) as db:
            return local_key(db, self.home)
