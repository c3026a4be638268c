"""Store confirming tries, known failures and ungraded answers. Uncommitted work stands for no branch."""

import json

import sqlalchemy as sa
from alembic import op

revision = "0004"
down_revision = "0003"


def upgrade() -> None:
    op.add_column("trials", sa.Column("xfail", sa.Boolean(), nullable=True))
    op.create_table(
        "confirmations",
        sa.Column("run_pk", sa.Integer(), nullable=False),
        sa.Column("position", sa.Integer(), nullable=False),
        sa.Column("case_id", sa.Text(), nullable=False),
        sa.Column("repeat", sa.Integer(), nullable=False),
        sa.Column("outcome", sa.Text(), nullable=False),
        sa.Column("size", sa.Integer(), nullable=False),
        sa.Column("body", sa.Text(), nullable=False),
        sa.ForeignKeyConstraint(["run_pk"], ["runs.pk"], name=op.f("fk_confirmations_run_pk"), ondelete="CASCADE"),
        sa.PrimaryKeyConstraint("run_pk", "position", name=op.f("pk_confirmations")),
        sa.UniqueConstraint("run_pk", "case_id", "repeat", name=op.f("uq_confirmations_run_pk_case_id_repeat")),
    )
    op.add_column("runs", sa.Column("mixed", sa.Boolean(), nullable=True))
    op.add_column("runs", sa.Column("continues", sa.Boolean(), nullable=True))
    op.create_table(
        "answers",
        sa.Column("run_pk", sa.Integer(), nullable=False),
        sa.Column("position", sa.Integer(), nullable=False),
        sa.Column("size", sa.Integer(), nullable=False),
        sa.Column("body", sa.Text(), nullable=False),
        sa.ForeignKeyConstraint(["run_pk"], ["runs.pk"], name=op.f("fk_answers_run_pk"), ondelete="CASCADE"),
        sa.PrimaryKeyConstraint("run_pk", "position", name=op.f("pk_answers")),
    )
    runs, db = sa.table("runs", sa.column("pk"), sa.column("source"), sa.column("branch")), op.get_bind()
    for pk, source in db.execute(sa.select(runs.c.pk, runs.c.source).where(runs.c.branch.is_not(None))).all():
        if json.loads(source).get("dirty"):
            db.execute(sa.update(runs).where(runs.c.pk == pk).values(branch=None))
