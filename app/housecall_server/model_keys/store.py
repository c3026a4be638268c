"""Save, list and remove a team's model keys, and hand them to a lease. No message here holds any part of one."""

import time
from collections.abc import Sequence
from typing import NamedTuple

from sqlalchemy import Connection, delete, insert, select

from housecall.protocol.wire.providers import NOT_A_PROVIDER, TITLES, SavedKey, is_provider_name, key_variable
from housecall_server.audit.log import record
from housecall_server.auth.keys import Caller
from housecall_server.db.behavior_tables import model_keys
from housecall_server.db.database import Record
from housecall_server.db.teams import lock_team
from housecall_server.errors import Invalid
from housecall_server.model_keys.sealing import Undecryptable, seal, unseal
from housecall_server.settings import Settings

_MAX_KEY_CHARS = 4096


class LeasedKeys(NamedTuple):
    """Both are by variable: the keys, and the reasons why others that were saved cannot be given."""

    env: dict[str, str]
    problems: dict[str, str]


def list_keys(db: Connection, caller: Caller, settings: Settings) -> list[SavedKey]:
    rows = db.execute(select(model_keys).where(model_keys.c.team_id == caller.team_id).order_by(model_keys.c.provider))
    return [_shown(row, settings) for row in rows]


def save_key(db: Connection, caller: Caller, provider: str, key: str, settings: Settings) -> SavedKey:
    """In place of any earlier one. Only admins may, which the route or page checks."""
    provider, key = _provider(provider), key.strip()
    if not key:
        raise Invalid("The key is empty. To stop using a saved key, remove it.")
    if len(key) > _MAX_KEY_CHARS or not (key.isascii() and key.isprintable()) or " " in key:
        raise Invalid(
            f"A key is one word of at most {_MAX_KEY_CHARS:,} plain characters, and this is not. Copy it again."
        )
    sealed = seal(key, caller.team_id, provider, settings)
    _delete(db, caller, provider)
    row = {"team_id": caller.team_id, "provider": provider, "saved_by": caller.name, "saved_at": time.time()}
    saved = db.execute(insert(model_keys).values(sealed=sealed, **row).returning(model_keys)).one()
    record(db, caller, "model_key.save", provider)
    return _shown(saved, settings)


def remove_key(db: Connection, caller: Caller, provider: str) -> bool:
    """Whether there was one. Only admins may, which the route or page checks."""
    provider = _provider(provider)
    if removed := _delete(db, caller, provider):
        record(db, caller, "model_key.remove", provider)
    return removed


def keys_for_lease(db: Connection, team_id: str, providers: Sequence[str], settings: Settings) -> LeasedKeys:
    """A key that cannot be decrypted does not stop the run, since the device may have its own."""
    leased = LeasedKeys({}, {})
    if not providers:
        return leased
    named = select(model_keys).where(model_keys.c.team_id == team_id, model_keys.c.provider.in_(providers))
    for row in db.execute(named):
        try:
            leased.env[key_variable(row.provider)] = unseal(row.sealed, team_id, row.provider, settings)
        except Undecryptable:
            leased.problems[key_variable(row.provider)] = _undecryptable(row.provider)
    return leased


def _delete(db: Connection, caller: Caller, provider: str) -> bool:
    lock_team(db, caller.team_id)
    this = delete(model_keys).where(model_keys.c.team_id == caller.team_id, model_keys.c.provider == provider)
    return bool(db.execute(this).rowcount)


def _provider(name: str) -> str:
    if not is_provider_name(name):
        raise Invalid(NOT_A_PROVIDER)
    return name.lower()


def _shown(row: Record, settings: Settings) -> SavedKey:
    shown = SavedKey(
        provider=row.provider, variable=key_variable(row.provider), saved_by=row.saved_by, saved_at=row.saved_at
    )
    try:
        unseal(row.sealed, row.team_id, row.provider, settings)
    except Undecryptable:
        shown.problem = _undecryptable(row.provider)
    return shown


def _undecryptable(provider: str) -> str:
    return (
        f"The team's key for {TITLES.get(provider, provider)} cannot be decrypted: the server's secret "
        "(HOUSECALL_SECRET_KEY, or the file secret-key in its home) is not the one that it was saved under. "
        f"Put that back, or save the key again under Settings > Model keys or with: housecall model-keys set {provider}"
    )
