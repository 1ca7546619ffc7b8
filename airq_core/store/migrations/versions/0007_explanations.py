"""Add `explanations`, which holds the contributions to each published daily issue. Earlier issues have none."""

import sqlalchemy as sa
from alembic import op

revision = "0007"
down_revision = "0006"


def upgrade() -> None:
    op.create_table(
        "explanations",
        sa.Column("issue_id", sa.Integer(), autoincrement=False, nullable=False),
        sa.Column("last_batch_id", sa.Integer(), nullable=False),
        sa.Column("factors", sa.Text(), nullable=False),
        sa.Column("packed", sa.LargeBinary(), nullable=False),
        sa.ForeignKeyConstraint(["issue_id"], ["issues.id"], name=op.f("fk_explanations_issue_id_issues")),
        sa.PrimaryKeyConstraint("issue_id", name=op.f("pk_explanations")),
    )
