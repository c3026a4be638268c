"""Create the server's home folder, and hold its lock during the first transaction of a process."""

import stat
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from filelock import FileLock, Timeout
from sqlalchemy import URL, Connection
from sqlalchemy.exc import DBAPIError

from housecall_server.core.db.engines import open_engine
from housecall_server.core.errors import StartupError, first_line

# Long enough for another process to migrate a large database.
_LOCK_SECONDS = 300


@contextmanager
def setup_transaction(home: Path, url: URL) -> Iterator[Connection]:
    """Open a write transaction under a file lock, so that several processes can start at once on a new home."""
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
    # Leave a sticky folder such as /tmp alone, since it is shared. A mounted volume may refuse the change.
    if mode & 0o077 and not mode & stat.S_ISVTX:
        with suppress(PermissionError):
            home.chmod(0o700)
