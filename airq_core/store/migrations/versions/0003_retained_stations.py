"""Add `cities.retained`, which marks the stations whose rows are never pruned."""

import sqlalchemy as sa
from alembic import op

revision = "0003"
down_revision = "0002"


def upgrade() -> None:
    op.add_column("cities", sa.Column("retained", sa.Boolean(), nullable=False, server_default=sa.false()))
