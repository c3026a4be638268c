"""Copy a workspace, whatever an agent left in it, within limits."""

import errno
import os
import shutil
from collections.abc import Container, Iterator
from pathlib import Path

from housecall.protocol.limits import MIB, describe_size

# Room for a large node_modules or build folder. Higher, and one trial could fill the disk with a sparse file's copy.
MAX_ENTRIES = 200_000
MAX_BYTES = 4096 * MIB
MAX_DEPTH = 100

_AGENTS_DOING = (errno.EACCES, errno.ENAMETOOLONG, errno.ENOENT)


class TooLarge(Exception):
    """The message completes "the workspace has …"."""


def walk(folder: Path, skip: Container[str] = ()) -> Iterator[tuple[str, os.DirEntry[str]]]:
    """Each entry and its relative path, a folder before what is in it. Links are not followed. Raises TooLarge."""
    queue, count = [""], 0
    for prefix in queue:
        if prefix.count("/") > MAX_DEPTH:
            raise TooLarge(f"folders more than {MAX_DEPTH} deep")
        try:
            entries = os.scandir(folder / prefix)
        except OSError as error:
            if error.errno in _AGENTS_DOING:
                continue
            raise
        with entries:
            for entry in entries:
                if (count := count + 1) > MAX_ENTRIES:
                    raise TooLarge(f"more than {MAX_ENTRIES:,} files")
                yield prefix + entry.name, entry
                if entry.is_dir(follow_symlinks=False) and entry.name not in skip:
                    queue.append(f"{prefix}{entry.name}/")


def copy_workspace(folder: Path, copy: Path, left_out: Container[str] = ()) -> None:
    """Links stay links; FIFOs, sockets and unreadable files are left out. Raises TooLarge, or OSError for our disk."""
    copy.mkdir()
    room = MAX_BYTES
    for name, entry in walk(folder):
        try:
            if entry.is_dir(follow_symlinks=False):
                (copy / name).mkdir()
            elif (entry.is_symlink() or entry.is_file()) and name not in left_out:
                if (room := room - entry.stat(follow_symlinks=False).st_size) < 0:
                    raise TooLarge(f"more than {describe_size(MAX_BYTES)} of files")
                shutil.copy2(entry, copy / name, follow_symlinks=False)  # with its time, so that builds stay fresh
        except OSError as error:
            if error.errno not in _AGENTS_DOING:
                raise


def move_missing(folder: Path, into: Path) -> None:
    """Move over whatever `into` lacks, at any depth. Links are never followed."""
    for entry in [] if folder.is_symlink() else list(os.scandir(folder)):
        if not os.path.lexists(place := into / entry.name):
            Path(entry).rename(place)
        elif entry.is_dir(follow_symlinks=False) and place.is_dir() and not place.is_symlink():
            move_missing(Path(entry), place)
