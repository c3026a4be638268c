"""The tables of devices and of their pairing."""

from sqlalchemy import Boolean, Column, Double, ForeignKey, Index, Integer, Table, Text, UniqueConstraint

from housecall_server.db.tables import JsonText, metadata

devices = Table(
    "devices",
    metadata,
    Column("pk", Integer, primary_key=True),
    Column("team_id", Text, ForeignKey("teams.id"), nullable=False),
    # What the device calls itself, and what the API shows.
    Column("id", Text, nullable=False),
    # Null for a device that is the team's.
    Column("user_id", Text, ForeignKey("users.id")),
    Column("name", Text, nullable=False),
    Column("project_path", Text),
    Column("platform", Text),
    Column("revoked", Boolean, nullable=False, default=False),
    # Stays when the device comes back: no credential from before this is ever accepted for it.
    Column("revoked_at", Double),
    Column("created_at", Double, nullable=False),
    # The same for every folder of one machine. Null until a runner says it.
    Column("machine_id", Text),
    UniqueConstraint("team_id", "id"),
)

# A token that can register runners for one device.
pairings = Table(
    "pairings",
    metadata,
    Column("id", Text, primary_key=True),
    Column("team_id", Text, ForeignKey("teams.id"), nullable=False),
    Column("device_id", Text, nullable=False),
    Column("user_id", Text, ForeignKey("users.id"), nullable=False),
    Column("token_hash", Text, nullable=False, unique=True),
    # Why it no longer works, as a key of `standing.REASONS`.
    Column("ended", Text),
    Column("created_at", Double, nullable=False),
    Index(None, "team_id", "device_id"),
)

# One pass through the device flow. It belongs to no team until somebody decides on it.
device_codes = Table(
    "device_codes",
    metadata,
    Column("device_code_hash", Text, primary_key=True),
    Column("user_code_hash", Text, nullable=False, unique=True),
    Column("request", JsonText, nullable=False),
    Column("address", Text, nullable=False),
    # pending -> approved -> redeemed, or pending -> denied
    Column("status", Text, nullable=False),
    Column("user_id", Text, ForeignKey("users.id")),
    Column("poll_seconds", Integer, nullable=False),
    Column("polled_at", Double),
    Column("expires_at", Double, nullable=False, index=True),
    Column("created_at", Double, nullable=False),
)
