"""The tables of a team's behaviors, their settings, and its model keys."""

from sqlalchemy import Boolean, Column, Double, ForeignKey, Table, Text, UniqueConstraint

from housecall_server.db.tables import JsonText, metadata

behaviors = Table(
    "behaviors",
    metadata,
    Column("id", Text, primary_key=True),
    Column("team_id", Text, ForeignKey("teams.id"), nullable=False),
    Column("name", Text, nullable=False),
    # Both are null for a built-in one, whose words are the library's. It has a row once it has been switched.
    Column("title", Text),
    Column("description", JsonText),
    Column("enabled", Boolean, nullable=False),
    Column("created_at", Double, nullable=False),
    UniqueConstraint("team_id", "name"),
)

# Only the settings that the team has chosen, so that the others follow the defaults.
eval_settings = Table(
    "eval_settings",
    metadata,
    Column("team_id", Text, ForeignKey("teams.id"), primary_key=True),
    Column("chosen", JsonText, nullable=False),
)

model_keys = Table(
    "model_keys",
    metadata,
    Column("team_id", Text, ForeignKey("teams.id"), primary_key=True),
    Column("provider", Text, primary_key=True),
    Column("sealed", Text, nullable=False),
    Column("saved_by", Text, nullable=False),
    Column("saved_at", Double, nullable=False),
)
