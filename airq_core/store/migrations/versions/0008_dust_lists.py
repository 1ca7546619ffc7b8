"""Add `dust_lists`, which holds the official dust days of each city and year."""

import sqlalchemy as sa
from alembic import op

revision = "0008"
down_revision = "0007"


def upgrade() -> None:
    op.create_table(
        "dust_lists",
        sa.Column("city_id", sa.Integer(), nullable=False),
        sa.Column("year", sa.Integer(), nullable=False),
        sa.Column("last_day", sa.DateTime(), nullable=False),
        sa.Column("days", sa.JSON(), nullable=False),
        sa.ForeignKeyConstraint(["city_id"], ["cities.id"], name=op.f("fk_dust_lists_city_id_cities")),
        sa.PrimaryKeyConstraint("city_id", "year", name=op.f("pk_dust_lists")),
    )
