"""Which blob each artifact of a run is. Changing the row is what publishes an upload."""

import time

from sqlalchemy import Connection, bindparam, delete, insert, select

from housecall.protocol.results.runs import Artifact
from housecall_server.db.tables import artifacts
from housecall_server.leases.lease import Lease, renew
from housecall_server.runs.lookup import find_run

_THIS = (artifacts.c.run_pk == bindparam("run_pk"), artifacts.c.name == bindparam("name"))
_NEWER = select(artifacts.c.name).where(
    *_THIS, artifacts.c.attempt == bindparam("attempt"), artifacts.c.sequence > bindparam("sequence")
)
_REMOVE = delete(artifacts).where(*_THIS)
_ADD = insert(artifacts)


def publish(db: Connection, lease: Lease, name: str, sha256: str, size: int, sequence: float) -> None:
    """Does nothing if the attempt has published this name with a higher `sequence`."""
    run = renew(db, lease)
    key, order = {"run_pk": run.pk, "name": name}, {"attempt": run.attempt, "sequence": sequence}
    if db.scalar(_NEWER, key | order) is None:
        db.execute(_REMOVE, key)
        db.execute(_ADD, {**key, **order, "sha256": sha256, "size": size, "updated_at": time.time()})


def list_artifacts(db: Connection, team_id: str, run_id: str) -> list[Artifact]:
    rows = db.execute(select(artifacts).where(artifacts.c.run_pk == find_run(db, team_id, run_id).pk))
    return sorted((Artifact.model_validate(row, from_attributes=True) for row in rows), key=lambda found: found.name)
