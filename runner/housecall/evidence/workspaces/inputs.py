"""A case's input files on this device, and the proof that they are still the ones that the suite named."""

import hashlib
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

from housecall.evidence.workspaces.files import fill
from housecall.protocol.suite.files import CaseFile
from housecall.system.files import contained


@dataclass(frozen=True)
class Inputs:
    """`folder` is the suite's; or, for another machine's run, the one into which they were fetched `by_hash`.

    The methods block, and raise ValueError for a file that is missing, changed or out of place, and OSError.
    """

    folder: Path
    by_hash: bool = False

    def verify(self, files: Iterable[CaseFile]) -> None:
        for file in files:
            _require_same(file, self.source(file))

    def copy(self, files: Sequence[CaseFile], folder: Path) -> dict[str, Path]:
        """The copy is what will be read, so it is the copy that is checked."""
        fill(folder, {}, {file.name: self.source(file) for file in files})
        for file in files:
            _require_same(file, folder / file.name)
        return {file.name: folder / file.name for file in files}

    def place_of(self, file: CaseFile) -> Path:
        """Where it should be, without a look at the disk."""
        return self.folder / (file.sha256 if self.by_hash else file.path)

    def source(self, file: CaseFile) -> Path:
        try:
            path = self.place_of(file) if self.by_hash else contained(self.folder, file.path)
        except ValueError as error:
            raise ValueError(f"{file.path} {error}. Put the file itself in its place") from None
        if not path.is_file():
            raise ValueError(f"{file.path} is missing. Put it back, or take it out of the suite")
        if path.stat().st_size != file.size:
            raise _changed(file)
        return path


def has_content(path: Path, sha256: str, size: int) -> bool:
    try:
        with path.open("rb") as file:
            return path.stat().st_size == size and hashlib.file_digest(file, "sha256").hexdigest() == sha256
    except OSError:
        return False


def _require_same(file: CaseFile, path: Path) -> None:
    if not has_content(path, file.sha256, file.size):
        raise _changed(file)


def _changed(file: CaseFile) -> ValueError:
    return ValueError(f"{file.path} has changed since the suite was loaded. Undo that, or run the suite again")
