"""Copies of assert-ai's files that may leave the device."""

import hashlib
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import NamedTuple

from housecall.harness.folder import Folder
from housecall.home import private_folder
from housecall.protocol.text import dump_json, map_text, parse_json


class Copy(NamedTuple):
    path: Path
    size: int
    sha256: str


def redacted_copy(folder: Folder, name: str, redact: Callable[[str], str]) -> Copy | None:
    """The artifact as it is now, in whole rows. None if it has gone. This blocks."""
    path, digest = private_folder(folder.path / "outgoing") / name, hashlib.sha256()
    if not folder.artifact(name).exists():
        return None
    with path.open("wb") as file:
        for piece in _pieces(folder, name):
            clean = _redacted(piece, redact)
            digest.update(clean)
            file.write(clean)
        return Copy(path, file.tell(), digest.hexdigest())


def _pieces(folder: Folder, name: str) -> Iterator[bytes]:
    return folder.lines(name) if name.endswith(".jsonl") else iter([folder.artifact(name).read_bytes()])


def _redacted(piece: bytes, redact: Callable[[str], str]) -> bytes:
    """Value by value where it is JSON, so that no escape hides a secret and no mask breaks a row."""
    try:
        return dump_json(map_text(parse_json(piece), redact)) + b"\n"
    except (ValueError, RecursionError):
        return redact(piece.decode(errors="replace")).encode()
