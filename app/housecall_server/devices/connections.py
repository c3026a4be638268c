"""A runner connects: its newest connection replaces any other, on whichever server that is."""

import time

from sqlalchemy import Connection, bindparam, select, update

from housecall_server.auth import tokens
from housecall_server.db.database import announce
from housecall_server.db.tables import runners, runs
from housecall_server.devices.registry import IS_ALIVE, Runner
from housecall_server.devices.standing import require_standing
from housecall_server.errors import Unauthenticated
from housecall_server.leases.transitions import lose
from housecall_server.settings import Settings
from housecall_server.signals import DISPATCH, runner_changed

# Built once: after a restart, thousands of runners connect together.
_CONNECT = update(runners).where(runners.c.id == bindparam("runner"), IS_ALIVE)
_LOCK_UNSEEN = select(runs).where(runs.c.holder_id == bindparam("runner"), ~runs.c.acknowledged).with_for_update()


def connect(db: Connection, runner: Runner, settings: Settings) -> str:
    """Give the id of the connection that is now the runner's one."""
    connection_id = tokens.new_id()
    now = time.time()
    presence = {"connection_id": connection_id, "online_until": now + settings.presence_seconds, "last_seen_at": now}
    connected = db.execute(_CONNECT, {"runner": runner.id, **presence})
    if connected.rowcount == 0:
        require_standing(db, runner.id)
        raise Unauthenticated("This runner token has ended: its session's runs are finished, or were resumed.")
    announce(db, DISPATCH, runner_changed(runner.id))
    return connection_id


def connect_stream(db: Connection, runner: Runner, settings: Settings) -> str:
    """As `connect`, and take back an offer that may have gone down the old stream unseen.

    A poll does not: a polling runner connects again at once after every offer, before it could acknowledge it.
    """
    connection_id = connect(db, runner, settings)
    if run := db.execute(_LOCK_UNSEEN, {"runner": runner.id}).first():
        lose(db, run, "The runner reconnected without having acknowledged the offer.", settings)
    return connection_id
