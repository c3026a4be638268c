"""Where a runner keeps each run's journal, workspaces and agent log."""

import re
import time
from collections.abc import Container
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from housecall.errors import UsageError
from housecall.home import private_folder, remove_tree

# What a run left behind that did not end well here. Long enough to notice, and to go and look.
KEEP_SECONDS = 30 * 24 * 3600

_RUN_ID = re.compile(r"[\w-]{1,100}", re.ASCII)


@dataclass(frozen=True)
class Scratch:
    """A daemon's is its device's own, so that an id from a server can never name a local run's folder."""

    home: Path
    daemon: str | None = None

    @property
    def _root(self) -> Path:
        return self.home / "runners" / f"{self.daemon}.runs" if self.daemon else self.home / "runs"

    def folder(self, run_id: str) -> Path:
        if not _RUN_ID.fullmatch(run_id):
            raise UsageError("The run's id is not a plain name, so it was refused.")
        return self._root / run_id

    def log(self, run_id: str) -> Path:
        """Outside the run's folder, which goes when the run is stored."""
        return private_folder(self.home / "logs") / f"{self.folder(run_id).name}.log"

    def prune(self, keep: Container[str]) -> None:
        for folder in (self._root, self.home / "logs"):
            prune_old(folder, keep)


def prune_old(folder: Path, keep: Container[str] = ()) -> None:
    for path in folder.glob("*"):
        with suppress(OSError):
            if path.stem not in keep and path.lstat().st_mtime < time.time() - KEEP_SECONDS:
                remove_tree(path)
