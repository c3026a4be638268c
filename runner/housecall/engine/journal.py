"""A run's folder on the device, and the journal of what the run has paid for."""

import asyncio
import hashlib
import os
import zlib
from collections.abc import AsyncIterator, Container, Iterator
from contextlib import asynccontextmanager, suppress
from pathlib import Path

from housecall.engine.conversation.turns import Checkpoint, Conversed
from housecall.engine.privacy import Encoded
from housecall.protocol.results.trials import TrialKey, TrialResult
from housecall.protocol.text import dump_json
from housecall.system.files import remove_tree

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


# One entry a line: a CRC-32 in hex, a space, and JSON. A line that is torn or damaged is passed over.

# Each entry reaches the kernel at once, so this bounds only what a power cut can lose. Lower costs disk time.
SYNC_SECONDS = 0.5

Key = tuple[str, int]


class Entry(TrialKey):
    """First a conversation between its turns, then a trial's answers, and last its result."""

    checkpoint: Checkpoint | None = None
    conversed: Conversed | None = None
    result: TrialResult | None = None


def checked_line(body: bytes) -> bytes:
    return b"%08x %s\n" % (zlib.crc32(body), body)


def read_checked(line: bytes) -> bytes | None:
    checksum, _, body = line.removesuffix(b"\n").partition(b" ")
    return body if checksum == b"%08x" % zlib.crc32(body) else None


def read_journal(path: Path) -> Iterator[Entry]:
    with path.open("rb") as file:
        for line in file:
            if body := read_checked(line):
                with suppress(ValueError):
                    yield Entry.model_validate_json(body)


class Journal:
    def __init__(self, path: Path) -> None:
        self._path = path
        self._file = os.open(path, os.O_WRONLY | os.O_APPEND | os.O_CREAT, 0o600)
        self._dirty = False
        self._torn = os.fstat(self._file).st_size > 0
        self.failure: OSError | None = None

    def recall(self, stored: Container[Key]) -> dict[Key, Entry]:
        """The furthest that each trial got, leaving out those that the server already holds."""
        return {entry.key: entry for entry in read_journal(self._path) if entry.key not in stored}

    def between_turns(self, key: Key, checkpoint: Checkpoint) -> None:
        self._write(key, b"checkpoint", dump_json(checkpoint))

    def answered(self, key: Key, conversed: Conversed) -> None:
        self._write(key, b"conversed", dump_json(conversed))

    def graded(self, encoded: Encoded) -> None:
        self._write(encoded.result.key, b"result", encoded.json)

    def _write(self, key: Key, part: bytes, json: bytes) -> None:
        """A write that fails sets `failure` and goes on: the server may still take what the disk would not."""
        entry = checked_line(b'{"case_id":%s,"repeat":%d,"%s":%s}' % (dump_json(key[0]), key[1], part, json))
        line = b"\n" + entry if self._torn else entry
        try:
            while line:
                line = line[os.write(self._file, line) :]
        except OSError as error:
            self.failure = error
        self._dirty, self._torn = True, bool(line)

    async def _sync_forever(self) -> None:
        while True:
            await asyncio.sleep(SYNC_SECONDS)
            if self._dirty:
                self._dirty = False
                await asyncio.to_thread(self._sync)

    def _sync(self) -> None:
        try:
            os.fsync(self._file)
        except OSError as error:
            self.failure = error


@asynccontextmanager
async def open_journal(path: Path) -> AsyncIterator[Journal]:
    journal = Journal(path)
    syncing = asyncio.create_task(journal._sync_forever())
    try:
        yield journal
    finally:
        syncing.cancel()
        journal._sync()
        os.close(journal._file)
