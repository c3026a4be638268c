"""What is where in a trial's own folder, and which of those folders are worth keeping."""

import hashlib
from contextlib import suppress
from pathlib import Path

from housecall.home import remove_tree

# In a run's folder
JOURNAL = "journal"
TRIALS = "trials"
CHECKPOINTS = "checkpoints"  # copies of trials' folders, as they were between two turns
INPUTS = "inputs"  # fetched from the server

# In a trial's
WORKSPACE = "workspace"
OUTPUT = f"{WORKSPACE}-output"  # a trial context's `output_folder`
SEALED = "sealed"  # the generated files as they will leave, each under its hash

_ANSWERED = "answered"


def workspace_of(folder: Path, key: tuple[str, int]) -> Path:
    # Hashed, because a case id is the user's text and no file name.
    return folder / f"{hashlib.sha256(key[0].encode()).hexdigest()[:16]}-{key[1]}"


def mark_answered(folder: Path) -> None:
    """From here the folder holds paid work, and stays until the server has the trial's result."""
    (folder / _ANSWERED).touch()


def remove_unanswered(trials: Path) -> None:
    """Only while nobody works on the run. A later attempt begins such a trial afresh."""
    for folder in list(trials.glob("*")):
        with suppress(OSError):
            if not (folder / _ANSWERED).exists():
                remove_tree(folder)
