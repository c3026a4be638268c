"""The tables of people: accounts, sign-ins, one-time links, the audit log and rate limits."""

from sqlalchemy import Column, Double, ForeignKey, Index, Integer, Table, Text

from housecall_server.db.indexes import partial_index
from housecall_server.db.tables import metadata

users = Table(
    "users",
    metadata,
    Column("id", Text, primary_key=True),
    Column("team_id", Text, ForeignKey("teams.id"), nullable=False, index=True),
    Column("email", Text, nullable=False),
    Column("name", Text, nullable=False),
    Column("role", Text, nullable=False),
    Column("password_hash", Text),
    Column("created_at", Double, nullable=False),
    Column("last_sign_in_at", Double),
    # Never cleared. Somebody who returns gets a new account, so nothing of the old one comes back to life.
    Column("deactivated_at", Double),
    partial_index("ix_users_active_email", "email", unique=True, where="deactivated_at IS NULL"),
)

sign_ins = Table(
    "sign_ins",
    metadata,
    Column("id", Text, primary_key=True),
    # A password gives a sign-in of a user. A view link gives one of its key, with which it stands or falls.
    Column("user_id", Text, ForeignKey("users.id"), index=True),
    Column("key_id", Text, ForeignKey("api_keys.id"), index=True),
    Column("token_hash", Text, nullable=False, unique=True),
    Column("expires_at", Double, nullable=False),
)

# A link is deleted when it is used or withdrawn.
one_time_links = Table(
    "one_time_links",
    metadata,
    Column("id", Text, primary_key=True),
    Column("team_id", Text, ForeignKey("teams.id"), nullable=False, index=True),
    Column("token_hash", Text, nullable=False, unique=True),
    Column("purpose", Text, nullable=False),
    # Whom it is for. The first admin's has no email, and only a reset has a user.
    Column("email", Text),
    Column("role", Text),
    Column("user_id", Text, ForeignKey("users.id")),
    Column("made_by", Text, nullable=False),
    Column("made_by_user_id", Text),
    Column("made_by_key_id", Text),
    Column("created_at", Double, nullable=False),
    Column("expires_at", Double, nullable=False),
)

audit_entries = Table(
    "audit_entries",
    metadata,
    Column("pk", Integer, primary_key=True),
    Column("team_id", Text, ForeignKey("teams.id"), nullable=False),
    Column("at", Double, nullable=False),
    Column("actor", Text, nullable=False),
    Column("user_id", Text),
    Column("key_id", Text),
    Column("action", Text, nullable=False),
    Column("subject", Text, nullable=False),
    Column("detail", Text, nullable=False),
    Index(None, "team_id", "pk"),
)

throttles = Table(
    "throttles",
    metadata,
    # Hashed, because people type passwords into the email field.
    Column("bucket", Text, primary_key=True),
    Column("tries", Integer, nullable=False),
    Column("resets_at", Double, nullable=False, index=True),
)
