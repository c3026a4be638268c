"""Store suites and spreadsheets."""

import sqlalchemy as sa
from alembic import op

revision = "0002"
down_revision = "0001"


def upgrade() -> None:
    op.create_table(
        "suite_versions",
        sa.Column("pk", sa.Integer(), nullable=False),
        sa.Column("id", sa.Text(), nullable=False),
        sa.Column("team_id", sa.Text(), nullable=False),
        sa.Column("name", sa.Text(), nullable=False),
        sa.Column("version", sa.Integer(), nullable=False),
        sa.Column("sha256", sa.Text(), nullable=False),
        sa.Column("body", sa.Text(), nullable=False),
        sa.Column("outline", sa.Text(), nullable=False),
        sa.Column("pushed_by", sa.Text(), nullable=False),
        sa.Column("created_at", sa.Double(), nullable=False),
        sa.ForeignKeyConstraint(["team_id"], ["teams.id"], name=op.f("fk_suite_versions_team_id")),
        sa.PrimaryKeyConstraint("pk", name=op.f("pk_suite_versions")),
        sa.UniqueConstraint("id", name=op.f("uq_suite_versions_id")),
        sa.UniqueConstraint("team_id", "name", "version", name=op.f("uq_suite_versions_team_id_name_version")),
    )
    op.create_table(
        "suite_sessions",
        sa.Column("session_id", sa.Text(), nullable=False),
        sa.Column("version_id", sa.Text(), nullable=False),
        sa.ForeignKeyConstraint(
            ["session_id"], ["sessions.id"], name=op.f("fk_suite_sessions_session_id"), ondelete="CASCADE"
        ),
        sa.ForeignKeyConstraint(["version_id"], ["suite_versions.id"], name=op.f("fk_suite_sessions_version_id")),
        sa.PrimaryKeyConstraint("session_id", name=op.f("pk_suite_sessions")),
    )
    op.create_index(op.f("ix_suite_sessions_version_id"), "suite_sessions", ["version_id"], unique=False)
    op.create_table(
        "spreadsheets",
        sa.Column("pk", sa.Integer(), nullable=False),
        sa.Column("id", sa.Text(), nullable=False),
        sa.Column("team_id", sa.Text(), nullable=False),
        sa.Column("filename", sa.Text(), nullable=False),
        sa.Column("sha256", sa.Text(), nullable=False),
        sa.Column("sheets", sa.Text(), nullable=False),
        sa.Column("layout", sa.Text(), nullable=False),
        sa.Column("grading", sa.Text(), nullable=True),
        sa.Column("uploaded_by", sa.Text(), nullable=False),
        sa.Column("created_at", sa.Double(), nullable=False),
        sa.ForeignKeyConstraint(["team_id"], ["teams.id"], name=op.f("fk_spreadsheets_team_id")),
        sa.PrimaryKeyConstraint("pk", name=op.f("pk_spreadsheets")),
        sa.UniqueConstraint("id", name=op.f("uq_spreadsheets_id")),
    )
    op.create_index(op.f("ix_spreadsheets_team_id_pk"), "spreadsheets", ["team_id", "pk"], unique=False)
    op.create_table(
        "spreadsheet_sessions",
        sa.Column("session_id", sa.Text(), nullable=False),
        sa.Column("spreadsheet_id", sa.Text(), nullable=False),
        sa.Column("sample", sa.Boolean(), nullable=False),
        sa.Column("rows_sha256", sa.Text(), nullable=False),
        sa.ForeignKeyConstraint(
            ["session_id"], ["sessions.id"], name=op.f("fk_spreadsheet_sessions_session_id"), ondelete="CASCADE"
        ),
        sa.ForeignKeyConstraint(
            ["spreadsheet_id"], ["spreadsheets.id"], name=op.f("fk_spreadsheet_sessions_spreadsheet_id")
        ),
        sa.PrimaryKeyConstraint("session_id", name=op.f("pk_spreadsheet_sessions")),
    )
    op.create_index(
        op.f("ix_spreadsheet_sessions_spreadsheet_id"), "spreadsheet_sessions", ["spreadsheet_id"], unique=False
    )
