"""Who is watching a run, by name."""

import time

from sqlalchemy import Connection, select

from housecall_server.auth.keys import Caller
from housecall_server.db.people_tables import users
from housecall_server.db.tables import watchers


def others_watching(db: Connection, run_pk: int, caller: Caller) -> list[str]:
    """Each of them once, however many pages and terminals they have open."""
    present = (
        select(watchers.c.user_id, watchers.c.name, users.c.name)
        .outerjoin(users, users.c.id == watchers.c.user_id)
        .where(watchers.c.run_pk == run_pk, watchers.c.expires_at > time.time())
    )
    named = {user_id or known_as: name or known_as for user_id, known_as, name in db.execute(present)}
    named.pop(caller.user_id or caller.name, None)
    return sorted(named.values())
