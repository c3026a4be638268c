"""Write and read files in a folder where an agent may have left anything: links, FIFOs, huge or locked files."""

import os
import shutil
import stat
from collections.abc import Mapping
from pathlib import Path, PureWindowsPath
from typing import BinaryIO

from housecall.home import private_folder, remove_tree


def fill(folder: Path, setup: Mapping[str, str], files: Mapping[str, Path]) -> None:
    """Copy `files` in, then write `setup`. Whatever is in the way is removed, never followed.

    Raises ValueError for a name that leaves the folder, and OSError.
    """
    private_folder(folder)
    for name, source in files.items():
        with source.open("rb") as original:
            executable = bool(os.fstat(original.fileno()).st_mode & stat.S_IXUSR)
            with _create(folder, name, executable) as copy:
                shutil.copyfileobj(original, copy)
    for name, text in setup.items():
        with _create(folder, name, executable=text.startswith("#!")) as file:
            file.write(text.encode(errors="replace"))


def read_file(path: Path, limit: int) -> bytes:
    """At most `limit` bytes of a regular file. Raises OSError for anything else, without waiting on it."""
    with open_file(path) as file:
        return file.read(min(limit, os.fstat(file.fileno()).st_size))


def open_file(path: Path) -> BinaryIO:
    """Open a regular file that is not a link, or raise OSError."""
    fd = os.open(path, os.O_RDONLY | getattr(os, "O_NOFOLLOW", 0) | getattr(os, "O_NONBLOCK", 0))
    if not stat.S_ISREG(os.fstat(fd).st_mode):
        os.close(fd)
        raise OSError(0, "Not a regular file", str(path))
    return os.fdopen(fd, "rb")


def parts_of(name: str) -> tuple[str, ...]:
    """Both slashes separate, as in every path of a suite. Raises ValueError unless it stays inside its folder."""
    written = PureWindowsPath(name)
    if not written.parts or "\0" in name or written.anchor or ".." in written.parts:
        raise ValueError(f"{name!r} is not a path inside the workspace")
    return written.parts


def clear(folder: Path, name: str) -> Path:
    """Make way for a file: afterwards its folders are real ones, and nothing has its name."""
    path = folder
    for part in parts_of(name):
        _make_folder(path)
        path /= part
    # Removed, not overwritten: it may be a link of either kind to another file.
    if path.is_dir() and not path.is_symlink():
        remove_tree(path)
    else:
        path.unlink(missing_ok=True)
    return path


def _create(folder: Path, name: str, executable: bool) -> BinaryIO:
    path = clear(folder, name)
    return os.fdopen(os.open(path, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o755 if executable else 0o644), "wb")


def _make_folder(path: Path) -> None:
    try:
        mode = path.lstat().st_mode
    except FileNotFoundError:
        path.mkdir()
        return
    if not stat.S_ISDIR(mode):
        path.unlink()
        path.mkdir()
    elif mode & stat.S_IRWXU != stat.S_IRWXU:
        path.chmod(stat.S_IMODE(mode) | stat.S_IRWXU)
