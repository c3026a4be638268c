"""The blob store as a whole, for backups and pruning."""

import re
from collections.abc import Iterator
from contextlib import suppress
from typing import NamedTuple

import obstore

from housecall_server.artifacts.blobs import Blobs, blob_path, storage_failures
from housecall_server.artifacts.references import BlobId

_ASIDE = "aside"
_NOTES = "databases"
_NAME = re.compile(rf"(?P<folder>[0-9a-f]{{2}}|{_ASIDE})/(?P<sha256>[0-9a-f]{{64}})")


class Stored(NamedTuple):
    id: BlobId
    size: int
    written_at: float
    aside: bool


class Inventory(Blobs):
    """A blob that is set aside cannot be read, but can still be put back."""

    def of_team(self, team_id: str) -> Iterator[Stored]:
        """Whatever else is in the folder or bucket is not ours, and is passed over."""
        with storage_failures():
            for batch in obstore.list(self._store, team_id, chunk_size=1000):
                for found in batch:
                    if name := _NAME.fullmatch(found["path"].removeprefix(f"{team_id}/")):
                        blob = BlobId(team_id, name["sha256"])
                        yield Stored(blob, found["size"], found["last_modified"].timestamp(), name["folder"] == _ASIDE)

    def set_aside(self, blob: BlobId, unless_written_since: float) -> bool:
        with storage_failures(), suppress(FileNotFoundError):
            if obstore.head(self._store, blob_path(*blob))["last_modified"].timestamp() < unless_written_since:
                obstore.rename(self._store, blob_path(*blob), _aside(blob))
                return True
        return False

    def put_back(self, blob: BlobId) -> None:
        with storage_failures():
            obstore.rename(self._store, _aside(blob), blob_path(*blob))

    def discard(self, blob: BlobId) -> None:
        """Only what was set aside, so the same content, uploaded again since, stays."""
        with storage_failures(), suppress(FileNotFoundError):
            obstore.delete(self._store, _aside(blob))

    def notes(self) -> dict[str, bytes]:
        """What each database that uses the store has left in it, by id."""
        with storage_failures():
            paths = [found["path"] for found in obstore.list(self._store, _NOTES).collect()]
            return {path.rpartition("/")[2]: bytes(obstore.get(self._store, path).bytes()) for path in paths}

    def put_note(self, note_id: str, content: bytes) -> None:
        with storage_failures():
            obstore.put(self._store, f"{_NOTES}/{note_id}", content)

    def discard_note(self, note_id: str) -> None:
        with storage_failures(), suppress(FileNotFoundError):
            obstore.delete(self._store, f"{_NOTES}/{note_id}")


def _aside(blob: BlobId) -> str:
    return f"{blob.team_id}/{_ASIDE}/{blob.sha256}"
