"""Remove the blobs that nothing names.

An upload stores its blob first and its row afterwards, so a blob without a row may be an upload in flight. A new one is
therefore left alone. An old one may be uploaded or named again at any moment, and no bucket can delete "unless it has
changed", so it is only set aside, and is put back if a row names it a little later.
"""

import time
from collections.abc import Callable, Sequence

from housecall_server.artifacts.inventory import Stored
from housecall_server.artifacts.references import BlobId, named_blobs
from housecall_server.upkeep import Stores

# Too low, and a client that uploads its cases well before it submits them has to upload them again.
GRACE_SECONDS = 24 * 3600
# As long as a write may wait for SQLite. Too low, and a row that was on its way names a blob that is gone.
SETTLE_SECONDS = 30


def find_orphans(stores: Stores, team_ids: Sequence[str], named: set[BlobId]) -> list[Stored]:
    """Only under these teams, so that a bucket which another database uses too loses nothing."""
    old = time.time() - GRACE_SECONDS
    stored = (blob for team_id in team_ids for blob in stores.blobs.of_team(team_id))
    return [blob for blob in stored if blob.aside or (blob.written_at < old and blob.id not in named)]


def remove_orphans(stores: Stores, orphans: Sequence[Stored], is_shared: Callable[[], bool]) -> list[Stored]:
    """Gives those that are gone. What an interrupted prune left aside is settled here too."""
    old = time.time() - GRACE_SECONDS
    aside = {blob.id: blob for blob in orphans if blob.aside or stores.blobs.set_aside(blob.id, old)}
    if not aside:
        return []
    settle()
    with stores.reading.begin() as db:
        named = named_blobs(db)
    # Another database may have begun to use the store during the wait.
    for blob in set(aside) if is_shared() else aside.keys() & named:
        stores.blobs.put_back(aside.pop(blob).id)
    for blob in aside:
        stores.blobs.discard(blob)
    return list(aside.values())


def settle() -> None:
    time.sleep(SETTLE_SECONDS)
