"""This device's note of each unfinished eval session, which is all that `--resume` trusts."""

import hashlib
import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from datetime import datetime
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from housecall.errors import UsageError
from housecall.home import private_folder, write_private
from housecall.protocol.base import Envelope
from housecall.protocol.devices import Discovery
from housecall.protocol.suite import RunSpec
from housecall.protocol.text import dump_json


class SessionRecord(Envelope):
    format: int = 1
    id: str
    server: str | None  # None for this home's own
    project: Path
    suites: list[Path]
    overrides: dict[str, Any]
    fingerprint: str
    run_ids: list[str]
    started_at: datetime
    found_target: dict[str, Any] | None = None  # as written, so that resuming never searches again
    discovery: Discovery | None = None


def fingerprint(specs: Sequence[RunSpec]) -> str:
    """Changes with anything that would change what the runs do."""
    digest = hashlib.sha256()
    for spec in specs:
        digest.update(spec.model_dump_json(exclude_unset=True).encode())
    return digest.hexdigest()


class Records:
    def __init__(self, home: Path) -> None:
        self._folder = private_folder(home / "sessions")

    def _path(self, session_id: str) -> Path:
        return self._folder / f"{re.sub(r'[^A-Za-z0-9_-]', '_', session_id)}.json"

    @contextmanager
    def hold(self, record: SessionRecord) -> Iterator[None]:
        """Save the record and own the session. The lock ends with the process, however that ends."""
        path = self._path(record.id)
        lock = FileLock(path.with_suffix(".lock"))
        try:
            lock.acquire(timeout=0)
        except Timeout:
            raise UsageError(
                f"Run {record.run_ids[0]} is still being worked on by another process here. "
                f"Stop that one first, or follow it with: housecall runs watch {record.run_ids[0]}"
            ) from None
        try:
            write_private(path, dump_json(record))
            yield
        finally:
            lock.release()
            if not path.exists():
                path.with_suffix(".lock").unlink(missing_ok=True)

    def forget(self, record: SessionRecord) -> None:
        self._path(record.id).unlink(missing_ok=True)

    def find(self, project: Path, reference: str | None) -> SessionRecord:
        """The session with this run, or else the last one that was started from this folder."""
        records = sorted(self._all(), key=lambda record: record.started_at, reverse=True)
        if reference is None:
            matches = [record for record in records if record.project == project][:1]
        else:
            matches = [r for r in records if any(known.startswith(reference) for known in [r.id, *r.run_ids])]
        if len(matches) > 1:
            raise UsageError(f'"{reference}" starts several unfinished runs. Type more of the id.')
        if not matches:
            which = f"was started from {project}" if reference is None else f'on this machine is "{reference}"'
            raise UsageError(f"Nothing to resume: no unfinished run {which}. See the runs with: housecall runs list")
        return matches[0]

    def _all(self) -> Iterator[SessionRecord]:
        for path in self._folder.glob("*.json"):
            with suppress(OSError, ValueError):
                yield SessionRecord.model_validate_json(path.read_bytes())
