"""Where this user's local state lives."""

import os
import shutil
import stat
import tempfile
import uuid
from contextlib import suppress
from pathlib import Path

import platformdirs

from housecall.errors import UsageError


def find_home() -> Path:
    """HOUSECALL_HOME, or the platform's data folder; made, private to this user, if it is new."""
    home = Path(os.environ.get("HOUSECALL_HOME") or platformdirs.user_data_dir("housecall")).expanduser().absolute()
    try:
        return private_folder(home)
    except OSError as error:
        raise UsageError(f"Cannot use {home}: {error.strerror}. Set HOUSECALL_HOME to a writable folder.") from None


def private_folder(path: Path) -> Path:
    path.mkdir(mode=0o700, parents=True, exist_ok=True)
    return path


def write_private(path: Path, data: bytes) -> None:
    """Replace the file in one step, readable by this user alone."""
    handle, name = tempfile.mkstemp(dir=private_folder(path.parent), prefix=f".{path.name}.")
    try:
        with os.fdopen(handle, "wb") as file:
            file.write(data)
            file.flush()
            os.fsync(handle)
        Path(name).replace(path)
    finally:
        Path(name).unlink(missing_ok=True)


def remove_tree(path: Path) -> None:
    """Delete a scratch folder, also where an agent left it read-only or very deep. Links are never followed."""
    if path.is_symlink() or path.is_file():
        path.unlink()
        return
    with suppress(RecursionError):
        shutil.rmtree(path, ignore_errors=True)
    if path.exists():
        _flatten(path)
        shutil.rmtree(path, ignore_errors=True)


def _flatten(top: Path) -> None:
    """Unlock every folder and move it to the top, so that no depth is too much for a path or for Python's stack."""
    top.chmod(stat.S_IRWXU)
    pending = [top]
    while pending:
        with suppress(OSError), os.scandir(pending.pop()) as entries:
            for folder in [Path(entry) for entry in entries if entry.is_dir(follow_symlinks=False)]:
                with suppress(OSError):
                    folder.chmod(stat.S_IRWXU)
                    pending.append(folder.rename(top / uuid.uuid4().hex))
