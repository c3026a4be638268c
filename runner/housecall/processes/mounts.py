"""Turn what a sandbox shows and hides into bubblewrap's arguments, whatever lies inside what."""

import os
from collections.abc import Iterable, Iterator
from enum import IntEnum
from pathlib import Path
from typing import NamedTuple

_MAX_LINKS = 40  # the kernel's own limit for one path


class Kind(IntEnum):
    """Of two mounts at one path, the later kind wins."""

    HIDDEN = 0
    EMPTY = 1
    LINK = 2
    READABLE = 3
    WRITABLE = 4


class Mount(NamedTuple):
    path: Path  # with no link among its folders
    kind: Kind
    source: str = ""  # what a link leads to, or the folder that is shown in place of `path`


def trace(path: Path) -> tuple[Path, list[Mount]]:
    """Where a path really leads, and the links on the way, which a sandbox needs so that the path works as written."""
    # As text, since this runs for every child, and making a Path at each step would be most of its cost.
    real, rest, links = "/", list(reversed(path.absolute().parts)), list[Mount]()
    while rest:
        name = rest.pop()
        step = os.path.dirname(real) if name == ".." else os.path.join(real, name)  # noqa: PTH118, PTH120
        try:
            target = os.readlink(step) if len(links) < _MAX_LINKS else None  # noqa: PTH115
        except OSError:
            target = None
        if target is None:
            real = step
        else:
            links.append(Mount(Path(step), Kind.LINK, target))
            rest += reversed(Path(target).parts)
    return Path(real), links


def shown(path: Path, kind: Kind = Kind.READABLE) -> list[Mount]:
    real, links = trace(path)
    return [*links, Mount(real, kind)]


def arguments(mounts: Iterable[Mount]) -> Iterator[str]:
    """Outer mounts come first, and one that would change nothing is left out."""
    chosen = {mount.path.parts: mount for mount in sorted(mounts, key=lambda mount: mount.kind)}
    made: dict[tuple[str, ...], Kind] = {}
    for parts in sorted(chosen):
        path, kind, source = chosen[parts]
        around = next((made[parts[:end]] for end in range(len(parts) - 1, 0, -1) if parts[:end] in made), Kind.EMPTY)
        in_sight = around >= Kind.READABLE
        if kind is Kind.WRITABLE:
            yield from ("--bind", source or str(path), str(path))
        elif kind is Kind.READABLE and around is not Kind.READABLE:
            yield from ("--ro-bind-try", str(path), str(path))
        elif kind is Kind.LINK and not in_sight:
            yield from ("--symlink", source, str(path))
        elif kind is Kind.EMPTY and not in_sight:
            yield from ("--tmpfs", str(path))
        elif kind <= Kind.EMPTY and in_sight and os.path.exists(path):  # noqa: PTH110 (which never raises)
            yield from ("--tmpfs", str(path)) if path.is_dir() else ("--ro-bind", os.devnull, str(path))
        else:
            continue
        made[parts] = kind
