"""Encrypt every saved model key again, under the server's present secret. Nothing else depends on that secret."""

from pathlib import Path

from sqlalchemy import Connection, select, update

from housecall.wording.runs import count
from housecall_server.db import schema
from housecall_server.db.behavior_tables import model_keys
from housecall_server.db.engines import resolve_url
from housecall_server.db.tables import teams
from housecall_server.errors import StartupError
from housecall_server.home import setting_up
from housecall_server.model_keys.sealing import Undecryptable, has_secret, seal, unseal
from housecall_server.settings import Settings


def rotate(home: Path, settings: Settings) -> str:
    """Say what was done. It is one transaction, and harmless to repeat."""
    # `seal` would make up a secret here, which no server has.
    if not (settings.fallback_secret_key and has_secret(settings)):
        raise StartupError(
            "Set HOUSECALL_SECRET_KEY to the new secret and HOUSECALL_FALLBACK_SECRET_KEY to the old one, "
            "here and on every server. Nothing was changed."
        )
    with setting_up(home, resolve_url(settings.database_url, home)) as db:
        schema.upgrade(db)
        sealed_again, lost = _seal_again(db, settings)
    done = f"Encrypted {count(sealed_again, 'model key')} under the new secret."
    if lost:
        raise StartupError(
            f"{done} Neither secret opens these, which are left as they were: {', '.join(lost)}. "
            "Check HOUSECALL_FALLBACK_SECRET_KEY and run this again, or have the team save the key again."
        )
    return f"{done} You can now unset HOUSECALL_FALLBACK_SECRET_KEY."


def _seal_again(db: Connection, settings: Settings) -> tuple[int, list[str]]:
    key = model_keys.c
    sealed_again, lost = 0, []
    for row in db.execute(select(model_keys, teams.c.name).join(teams).order_by(teams.c.name, key.provider)).all():
        try:
            sealed = seal(unseal(row.sealed, row.team_id, row.provider, settings), row.team_id, row.provider, settings)
        except Undecryptable:
            lost.append(f'{row.provider} of the team "{row.name}"')
            continue
        # A key that was saved again meanwhile must not be set back.
        unchanged = (key.team_id == row.team_id) & (key.provider == row.provider) & (key.sealed == row.sealed)
        sealed_again += db.execute(update(model_keys).where(unchanged).values(sealed=sealed)).rowcount
    return sealed_again, lost
