"""Note the machine of each login and device, and the order of an artifact's uploads."""

import sqlalchemy as sa
from alembic import op

revision = "0005"
down_revision = "0004"


def upgrade() -> None:
    op.add_column("api_keys", sa.Column("machine_id", sa.Text))
    op.add_column("devices", sa.Column("machine_id", sa.Text))
    op.add_column("artifacts", sa.Column("sequence", sa.Double))
