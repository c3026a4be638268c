"""What lists show of a result, kept apart so that they never read a result itself."""

from sqlalchemy import Column, ForeignKey, Integer, Table, Text

from housecall_server.db.tables import metadata

previews = Table(
    "previews",
    metadata,
    Column("run_pk", Integer, ForeignKey("runs.pk", ondelete="CASCADE"), primary_key=True),
    Column("position", Integer, primary_key=True),
    Column("input", Text, nullable=False),
    Column("output", Text, nullable=False),
    Column("reason", Text, nullable=False),
    # A JSON list of facets, by which trials are grouped and filtered.
    Column("facets", Text, nullable=False),
    # What a search looks in, case-folded here because the two databases fold differently.
    Column("words", Text, nullable=False),
)
