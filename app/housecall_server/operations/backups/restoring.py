"""`housecall admin restore`: load a backup into an empty database and migrate it, in one transaction."""

import shutil
from datetime import UTC
from pathlib import Path
from tempfile import SpooledTemporaryFile

from sqlalchemy import Connection, MetaData, Table, func, insert, literal, select
from sqlalchemy.exc import DataError, IntegrityError

from housecall.protocol.limits import MIB
from housecall.wording.runs import count
from housecall_server.core.blobs import Blobs
from housecall_server.core.db import schema
from housecall_server.core.db.engines import resolve_url
from housecall_server.core.errors import StartupError, first_line
from housecall_server.core.home import setup_transaction
from housecall_server.core.settings import Settings
from housecall_server.core.tables.identity import model_keys, teams
from housecall_server.core.tables.runs import runs
from housecall_server.identity.audit import record
from housecall_server.identity.keys import command_line_caller
from housecall_server.identity.model_keys import decrypt
from housecall_server.leases.transitions import release
from housecall_server.operations.backups.archive import Backup, as_stored, open_backup, tables_at
from housecall_server.operations.maintenance import Say, open_stores
from housecall_server.operations.shared_store import leave_note, note_the_source


def restore_from(home: Path, settings: Settings, file: Path, say: Say) -> None:
    settings = settings.at_home(home)
    url = resolve_url(settings.database_url, home)
    with open_backup(file) as backup:
        manifest = backup.manifest
        made = f"{manifest.created_at.astimezone(UTC):%Y-%m-%d %H:%M} UTC"
        with setup_transaction(home, url) as db:
            _unused_tables(db)
        with open_stores(home, settings) as stores, setup_transaction(home, url) as db:
            _create_tables(db, manifest.revision)
            for table in backup.tables:
                _load(db, backup, table)
            schema.upgrade(db)
            requeued = _take_back_leases(db, settings)
            for team_id in db.scalars(select(teams.c.id)).all():
                record(db, command_line_caller(team_id), "backup.restore", file.name, f"made at {made}")
            locked = sum(decrypt(key, settings) is None for key in db.execute(select(model_keys)))
            note_the_source(db, stores.blobs, settings, home)
            # Last, so that a refusal leaves no blob behind, but before the commit, so that no row lacks its blob.
            _store_blobs(backup, stores.blobs)
            leave_note(db, stores.blobs, settings, home)
    held = f"{count(manifest.tables['runs'].rows, 'run')} and {count(len(manifest.blob_ids()), 'blob')}"
    say(f"Restored {held}, as they were at {made}.")
    if manifest.revision != schema.HEAD:
        say(f"Migrated them from schema {manifest.revision} to {schema.HEAD}.")
    if requeued:
        say(f"Put {count(requeued, 'running run')} back in the queue.")
    if locked:
        say(
            f"This server's secret does not open {count(locked, 'saved model key')}. Give it the old server's "
            "HOUSECALL_SECRET_KEY or secret-key file, or save the keys again."
        )


def _unused_tables(db: Connection) -> list[str]:
    """List the empty tables that `admin migrate` may have created. Raises if the database holds any of our data."""
    revision = schema.revision_of(db)
    if revision is None:
        schema.refuse_foreign_tables(db)
        return []
    tables = tables_at(revision)
    if any(db.scalar(select(literal(1)).select_from(as_stored(table)).limit(1)) for table in tables):
        raise StartupError(
            f"The database {db.engine.url.database} is in use, and a restore replaces nothing. Nothing was changed. "
            "Point HOUSECALL_HOME at a new folder, or HOUSECALL_DATABASE_URL at a new database, "
            "and restore before the server first starts there."
        )
    return [*(table.name for table in reversed(tables)), "alembic_version"]


def _create_tables(db: Connection, revision: str) -> None:
    for name in _unused_tables(db):
        Table(name, MetaData()).drop(db)
    if revision == schema.HEAD:
        schema.upgrade(db)
    else:
        from alembic import command

        command.upgrade(schema.alembic_config(db), revision)


def _load(db: Connection, backup: Backup, table: Table) -> None:
    stored = as_stored(table)
    try:
        for rows in backup.batches(table):
            db.execute(insert(stored), rows)
    except (DataError, IntegrityError) as error:
        raise StartupError(
            f'This database refuses a row of the table "{table.name}": {first_line(error.orig)}. Nothing was restored. '
            "Correct that row where the backup was made, and make another."
        ) from None
    if db.dialect.name == "postgresql" and (counted := table.autoincrement_column) is not None:
        # Inserting rows with explicit keys does not advance the sequence.
        sequence = func.pg_get_serial_sequence(table.name, counted.name)
        db.execute(select(func.setval(sequence, func.max(stored.c[counted.name]))))


def _take_back_leases(db: Connection, settings: Settings) -> int:
    """Requeue running runs. A runner that kept its lease would not resend results acknowledged after the backup."""
    running = db.execute(select(runs).where(runs.c.status == "running")).all()
    for run in running:
        release(db, run, "The server was restored from a backup.", settings, tell_runner=True)
    return len(running)


def _store_blobs(backup: Backup, blobs: Blobs) -> None:
    for blob in backup.manifest.blob_ids():
        # Copy to a temporary file, because the store seeks, and seeking in a compressed member reads it again.
        with backup.open_blob(blob) as member, SpooledTemporaryFile(8 * MIB) as content:
            shutil.copyfileobj(member, content, MIB)
            content.seek(0)
            blobs.put(*blob, content)
