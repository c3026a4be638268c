"""Files that a suite puts into a trial's workspace."""

from pathlib import PureWindowsPath
from typing import Annotated

from pydantic import AfterValidator, Field

from housecall.protocol.base import Count, Sha256, Spec, Text
from housecall.protocol.text import clip, printable

_MAX_PART_BYTES = 255


def _relative(path: str) -> str:
    """Both slashes separate, so that one suite means the same on every system."""
    written, shown = PureWindowsPath(path), f'"{clip(printable(path), 80)}"'
    if not path.strip() or not written.parts or printable(path) != path or "\n" in path:
        raise ValueError(f"{shown} is not a file name. Write one such as src/main.py")
    if written.anchor or ".." in written.parts:
        raise ValueError(f'{shown} leaves its folder. Write a relative path, without ".."')
    if any(len(part.encode(errors="replace")) > _MAX_PART_BYTES for part in written.parts):
        raise ValueError(f"{shown} is too long for a file name. Shorten it")
    return "/".join(written.parts)


RelativePath = Annotated[Text, Field(max_length=1000), AfterValidator(_relative)]


def _no_file_is_a_folder(texts: dict[str, str]) -> dict[str, str]:
    for path in texts:
        parts = path.split("/")
        if clash := next((f for n in range(1, len(parts)) if (f := "/".join(parts[:n])) in texts), None):
            raise ValueError(f'"{clash}" is a file, and also the folder of "{path}". Rename one')
    return texts


FileTexts = Annotated[dict[RelativePath, Text], AfterValidator(_no_file_is_a_folder)]


class CaseFile(Spec):
    """`path` is in the suite's folder, and `name` in the workspace. Loading the suite fills in the size and hash."""

    path: RelativePath
    name: RelativePath
    sha256: Sha256
    size: Count
    evaluator_only: bool = False
