"""Which blob each artifact of a run is. Changing the row is what publishes an upload."""

import time

from sqlalchemy import Connection, bindparam, delete, insert, select

from housecall.protocol.runs import Artifact
from housecall_server.db.tables import artifacts
from housecall_server.leases.lease import Lease, renew
from housecall_server.runs.lookup import find_run

_REMOVE = delete(artifacts).where(artifacts.c.run_pk == bindparam("run_pk"), artifacts.c.name == bindparam("name"))
_ADD = insert(artifacts)


def publish(db: Connection, lease: Lease, name: str, sha256: str, size: int) -> None:
    run = renew(db, lease)
    key = {"run_pk": run.pk, "name": name}
    db.execute(_REMOVE, key)
    db.execute(_ADD, {**key, "sha256": sha256, "size": size, "attempt": run.attempt, "updated_at": time.time()})


def list_artifacts(db: Connection, team_id: str, run_id: str) -> list[Artifact]:
    rows = db.execute(select(artifacts).where(artifacts.c.run_pk == find_run(db, team_id, run_id).pk))
    return sorted((Artifact.model_validate(row, from_attributes=True) for row in rows), key=lambda found: found.name)
