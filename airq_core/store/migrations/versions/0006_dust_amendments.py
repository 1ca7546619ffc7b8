"""Add `amendments.dust`, with which a forecaster says whether dust leads a day."""

import sqlalchemy as sa
from alembic import op

revision = "0006"
down_revision = "0005"


def upgrade() -> None:
    op.add_column("amendments", sa.Column("dust", sa.Boolean()))
