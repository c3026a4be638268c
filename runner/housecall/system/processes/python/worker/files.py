"""Write the files that a function returned by value into its trial's output folder."""

from __future__ import annotations

import os
import shutil
from collections.abc import Mapping
from pathlib import Path, PureWindowsPath
from typing import Any

_FORM = 'Return {"response": ..., "files": {"report.csv": text, bytes or a Path}}'


class UnsafeFileName(Exception):
    pass


class WrongShape(Exception):
    pass


def save_files(value: Any, folder: str | os.PathLike[str]) -> Any:
    """The value without its "files", if it is an envelope that has any. Beside files, a response of None is empty."""
    if not (isinstance(value, Mapping) and "response" in value and value.get("files") is not None):
        return value
    files = value["files"]
    if not isinstance(files, Mapping):
        raise WrongShape(f'"files" is of type {type(files).__name__}. {_FORM}.')
    for name, content in files.items():
        _save(_place(Path(folder), name), name, content)
    rest = {key: item for key, item in value.items() if key != "files"}
    return {**rest, "response": ""} if rest["response"] is None and files else rest


def _place(folder: Path, name: Any) -> Path:
    written = PureWindowsPath(name if isinstance(name, str) and "\0" not in name else "")
    path = folder.joinpath(*written.parts)
    if not written.parts or written.anchor or ".." in written.parts or folder.resolve() not in path.resolve().parents:
        raise UnsafeFileName(f'{name!r:.100} is not a name inside the output folder. Use one such as "report.csv".')
    folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    path.parent.mkdir(parents=True, exist_ok=True)
    return path


def _save(path: Path, name: str, content: Any) -> None:
    if isinstance(content, str):
        path.write_bytes(content.encode(errors="replace"))
    elif isinstance(content, (bytes, bytearray, memoryview)):
        path.write_bytes(content)
    elif not isinstance(content, os.PathLike):
        raise WrongShape(f"the file {name!r:.100} is of type {type(content).__name__}. {_FORM}.")
    elif not (path.exists() and path.samefile(content)):
        # A link stays one, and is refused with the rest of the folder's.
        shutil.copyfile(content, path, follow_symlinks=False)
