"""`housecall admin backup`: copy a snapshot of every table, and then the blobs that those rows refer to."""

import hashlib
import json
import shutil
import tempfile
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import UTC, datetime
from importlib.metadata import version
from pathlib import Path
from typing import IO
from zipfile import ZIP_DEFLATED, ZipFile

from sqlalchemy import Connection, Table, select

from housecall.protocol.limits import MIB
from housecall.wording.runs import count
from housecall_server.core.blob_inventory import BlobId, referenced_blobs
from housecall_server.core.db import schema
from housecall_server.core.disk import private_file
from housecall_server.core.errors import StartupError
from housecall_server.core.settings import Settings
from housecall_server.core.tables.identity import teams
from housecall_server.operations.backups.archive import (
    FORMAT,
    MANIFEST,
    Manifest,
    TableCopy,
    as_stored,
    blob_member,
    table_member,
    tables_at,
)
from housecall_server.operations.maintenance import Say, Stores, format_size, open_stores, require_revision

# A row may be megabytes.
_ROWS_AT_ONCE = 50


def back_up(home: Path, settings: Settings, file: Path, say: Say) -> None:
    """Write a backup. The database is only read, at any schema revision, so this can run before a migration."""
    with (
        open_stores(home, settings) as stores,
        _new_file(file) as content,
        ZipFile(content, "w", ZIP_DEFLATED, compresslevel=3) as archive,
    ):
        manifest, lost = _fill(archive, stores)
    runs, blobs = count(manifest.tables["runs"].rows, "run"), count(len(manifest.blob_ids()), "blob")
    say(f"Wrote {file} ({format_size(file.stat().st_size)}): {runs} and {blobs}, at schema {manifest.revision}.")
    if manifest.tables["model_keys"].rows:
        secret = "HOUSECALL_SECRET_KEY" if settings.secret_key else settings.at_home(home).secret_key_file
        say(f"It holds the saved model keys encrypted, and not the secret that opens them. Keep {secret} as well.")
    if lost:
        raise StartupError(
            f"The backup lacks {count(len(lost), 'blob')} that the store has lost or damaged, such as "
            f"{blob_member(lost[0])}. The rest can be restored. Check that HOUSECALL_STORAGE_URL is the server's."
        )


def _fill(archive: ZipFile, stores: Stores) -> tuple[Manifest, list[BlobId]]:
    with stores.reading.begin() as db:
        revision, now = require_revision(db), datetime.now(UTC)
        tables = {table.name: _copy_table(db, table, archive) for table in tables_at(revision)}
        wanted = referenced_blobs(db) if revision == schema.HEAD else _every_blob(db, stores)
    # A blob is stored before its row and never changes, so blobs can be copied outside the snapshot.
    blobs, lost = defaultdict(list), []
    for blob in sorted(wanted):
        if _copy_blob(stores, blob, archive):
            blobs[blob.team_id].append(blob.sha256)
        else:
            lost.append(blob)
    manifest = Manifest(
        format=FORMAT, housecall=version("housecall"), revision=revision, created_at=now, tables=tables, blobs=blobs
    )
    archive.writestr(MANIFEST, manifest.model_dump_json(indent=1))
    return manifest, lost


def _every_blob(db: Connection, stores: Stores) -> set[BlobId]:
    """List all blobs. For an older schema, this code does not know which columns refer to blobs."""
    team_ids = db.scalars(select(teams.c.id)).all()
    return {blob.id for team_id in team_ids for blob in stores.blobs.of_team(team_id) if not blob.aside}


def _copy_table(db: Connection, table: Table, archive: ZipFile) -> TableCopy:
    digest, rows = hashlib.sha256(), 0
    with archive.open(table_member(table.name), "w", force_zip64=True) as member:
        for batch in db.execute(select(as_stored(table)).execution_options(yield_per=_ROWS_AT_ONCE)).partitions():
            lines = "".join(json.dumps(tuple(row), ensure_ascii=False) + "\n" for row in batch).encode()
            digest.update(lines)
            member.write(lines)
            rows += len(batch)
    return TableCopy(columns=table.columns.keys(), rows=rows, sha256=digest.hexdigest())


def _copy_blob(stores: Stores, blob: BlobId, archive: ZipFile) -> bool:
    """Copy a blob if it is intact. One damaged member would make a restore refuse the whole backup."""
    if stores.blobs.size(*blob) is None:
        return False
    digest = hashlib.sha256()
    with tempfile.SpooledTemporaryFile(8 * MIB) as content:
        for chunk in stores.blobs.open(*blob)[1]:
            digest.update(chunk)
            content.write(chunk)
        if digest.hexdigest() != blob.sha256:
            return False
        content.seek(0)
        with archive.open(blob_member(blob), "w", force_zip64=True) as member:
            shutil.copyfileobj(content, member, MIB)
    return True


@contextmanager
def _new_file(file: Path) -> Iterator[IO[bytes]]:
    try:
        if file.exists():
            raise StartupError(f"{file} exists, and a backup replaces nothing. Name a new file, such as housecall.zip.")
        with private_file(file) as content:
            yield content
    except OSError as error:
        raise StartupError(
            f"Cannot write {file}: {error.strerror or error}. No backup was made. Name a place with room for it."
        ) from None
