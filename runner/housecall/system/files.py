"""The home folder, and writing, removing and confining files safely."""

import os
import secrets
import shutil
import stat
import tempfile
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path, PureWindowsPath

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
    """Make every folder writable and move it to the top, so that deep nesting cannot stop the removal."""
    top.chmod(stat.S_IRWXU)
    pending = [top]
    while pending:
        with suppress(OSError), os.scandir(pending.pop()) as entries:
            for folder in [Path(entry) for entry in entries if entry.is_dir(follow_symlinks=False)]:
                with suppress(OSError):
                    folder.chmod(stat.S_IRWXU)
                    pending.append(folder.rename(top / uuid.uuid4().hex))


def contained(folder: Path, relative: str) -> Path:
    """Resolve `relative` inside `folder`. The file need not exist. Raises ValueError if the path leads outside.

    Both kinds of slash separate folders, so that a suite means the same on every system.
    """
    if not relative.strip() or "\0" in relative:
        raise ValueError("is not a file name")
    written = PureWindowsPath(relative)
    if written.anchor:
        raise ValueError("is an absolute path")
    if ".." in written.parts:
        raise ValueError('uses ".." to leave its folder')
    try:
        root = folder.resolve()
        real = root.joinpath(*written.parts).resolve()
    except (OSError, RuntimeError):
        raise ValueError("is a link that cannot be followed") from None
    if not real.is_relative_to(root):
        raise ValueError("is a link that leads out of the folder")
    return real


@contextmanager
def replacing(file: Path) -> Iterator[Path]:
    """Yield a temporary path to write to. It replaces `file` if the block ends without an error."""
    partial = file.with_name(f".housecall-{secrets.token_hex(6)}.partial")
    try:
        yield partial
        partial.replace(file)
    finally:
        partial.unlink(missing_ok=True)


def save_text(file: Path, text: str, *, force: bool) -> None:
    """Write the file in one step. Raises OSError; without `force`, FileExistsError if the name is taken."""
    with replacing(file) as partial:
        partial.write_bytes(text.encode())
        if not force:
            file.touch(exist_ok=False)
