"""People's verdicts on judged checks, kept apart from the results, which they never change."""

from sqlalchemy import Boolean, Column, Double, ForeignKey, Integer, Table, Text, UniqueConstraint

from housecall_server.db.tables import metadata

reviews = Table(
    "reviews",
    metadata,
    Column("pk", Integer, primary_key=True),
    Column("run_pk", Integer, ForeignKey("runs.pk", ondelete="CASCADE"), nullable=False),
    Column("position", Integer, nullable=False),
    Column("check_index", Integer, nullable=False),
    # A user's id, or that of a key of the team.
    Column("reviewer_id", Text, nullable=False),
    Column("reviewer", Text, nullable=False),
    # Copied from the result, so that listing and counting never read one.
    Column("check_name", Text, nullable=False),
    Column("judge_passed", Boolean, nullable=False),
    Column("passed", Boolean, nullable=False),
    Column("comment", Text, nullable=False),
    Column("updated_at", Double, nullable=False),
    UniqueConstraint("run_pk", "position", "check_index", "reviewer_id"),
)
