"""Forget the default model that the Settings form stored as a team's choice."""

import json

import sqlalchemy as sa
from alembic import op

revision = "0003"
down_revision = "0002"

_OLD_DEFAULT = "openai/gpt-4o-mini"
# The form saved all nine settings at once. A command or a request saves only those that it names.
_SAVED_BY_THE_FORM = 9


def upgrade() -> None:
    settings, db = sa.table("eval_settings", sa.column("team_id"), sa.column("chosen")), op.get_bind()
    for team_id, text in db.execute(sa.select(settings)).all():
        chosen = json.loads(text)
        if chosen.get("model") == _OLD_DEFAULT and len(chosen) == _SAVED_BY_THE_FORM:
            del chosen["model"]
            db.execute(sa.update(settings).where(settings.c.team_id == team_id).values(chosen=json.dumps(chosen)))
