"""Keep a path that a suite or a frame names inside the folder that it belongs to."""

from pathlib import Path, PureWindowsPath


def contained(folder: Path, relative: str) -> Path:
    """The real place of `relative` under `folder`, which need not exist. Raises ValueError if it is elsewhere.

    Both slashes separate, so that one suite means the same on every system.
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
