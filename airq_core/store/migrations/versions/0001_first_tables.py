"""Create the tables of the first release."""

import sqlalchemy as sa
from alembic import op

revision = "0001"
down_revision = None


def upgrade() -> None:
    op.create_table(
        "alert_reviews",
        sa.Column("city", sa.Text(), nullable=False),
        sa.Column("rule", sa.Text(), nullable=False),
        sa.Column("origin", sa.DateTime(), nullable=False),
        sa.PrimaryKeyConstraint("city", "rule", name=op.f("pk_alert_reviews")),
    )
    op.create_table(
        "alerts",
        sa.Column("id", sa.Integer(), nullable=False),
        sa.Column("city", sa.Text(), nullable=False),
        sa.Column("rule", sa.Text(), nullable=False),
        sa.Column("opened_at", sa.DateTime(), nullable=False),
        sa.Column("closed_at", sa.DateTime(), nullable=True),
        sa.Column("threshold", sa.Double(), nullable=False),
        sa.Column("colour", sa.Text(), nullable=True),
        sa.Column("finding", sa.JSON(), nullable=False),
        sa.Column("quiet_since", sa.DateTime(), nullable=True),
        sa.Column("acknowledged_by", sa.Text(), nullable=True),
        sa.PrimaryKeyConstraint("id", name=op.f("pk_alerts")),
    )
    op.create_index(op.f("ix_alerts_city"), "alerts", ["city"], unique=False)
    op.create_index(op.f("ix_alerts_closed_at"), "alerts", ["closed_at"], unique=False)
    op.create_table(
        "batches",
        sa.Column("id", sa.Integer(), nullable=False),
        sa.Column("name", sa.Text(), nullable=False),
        sa.Column("kind", sa.Text(), nullable=False),
        sa.Column("available_at", sa.DateTime(), nullable=False),
        sa.Column("undone_at", sa.DateTime(), nullable=True),
        sa.PrimaryKeyConstraint("id", name=op.f("pk_batches")),
        sqlite_autoincrement=True,
    )
    op.create_table(
        "changed_spans",
        sa.Column("first", sa.BigInteger(), nullable=False),
        sa.Column("last", sa.BigInteger(), nullable=False),
    )
    op.create_table(
        "cities",
        sa.Column("id", sa.Integer(), nullable=False),
        sa.Column("name", sa.Text(), nullable=False),
        sa.PrimaryKeyConstraint("id", name=op.f("pk_cities")),
        sa.UniqueConstraint("name", name=op.f("uq_cities_name")),
    )
    op.create_table(
        "emissions",
        sa.Column("city_id", sa.Integer(), nullable=False),
        sa.Column("date", sa.BigInteger(), nullable=False),
        sa.Column("batch_id", sa.Integer(), nullable=False),
        sa.Column("nox", sa.Double(), nullable=True),
        sa.Column("so2", sa.Double(), nullable=True),
        sa.Column("tsp", sa.Double(), nullable=True),
        sa.Column("waste_gas", sa.Double(), nullable=True),
        sa.PrimaryKeyConstraint("city_id", "date", "batch_id", name=op.f("pk_emissions")),
        sqlite_with_rowid=False,
    )
    op.create_table(
        "fetches",
        sa.Column("source", sa.Text(), nullable=False),
        sa.Column("stamp", sa.DateTime(), nullable=False),
        sa.Column("tries", sa.Integer(), nullable=False),
        sa.Column("tried_at", sa.DateTime(), nullable=False),
        sa.Column("problem", sa.Text(), nullable=True),
        sa.PrimaryKeyConstraint("source", "stamp", name=op.f("pk_fetches")),
    )
    op.create_table(
        "fits",
        sa.Column("version", sa.Integer(), nullable=False),
        sa.Column("model", sa.Text(), nullable=False),
        sa.Column("city", sa.Text(), nullable=False),
        sa.Column("trained_through", sa.DateTime(), nullable=False),
        sa.Column("fitted_at", sa.DateTime(), nullable=False),
        sa.Column("fingerprint", sa.Text(), nullable=False),
        sa.Column("state", sa.Text(), nullable=False),
        sa.Column("verdict", sa.Text(), nullable=False),
        sa.Column("scores", sa.JSON(), nullable=False),
        sa.Column("data", sa.LargeBinary(), nullable=True),
        sa.Column("trial", sa.LargeBinary(), nullable=True),
        sa.PrimaryKeyConstraint("version", name=op.f("pk_fits")),
        sqlite_autoincrement=True,
    )
    op.create_index(
        op.f("ix_fits_model_city_trained_through"), "fits", ["model", "city", "trained_through"], unique=False
    )
    op.create_table(
        "newest_forecasts",
        sa.Column("city", sa.Text(), nullable=False),
        sa.Column("resolution", sa.Text(), nullable=False),
        sa.Column("lead", sa.Integer(), nullable=False),
        sa.Column("origin", sa.DateTime(), nullable=False),
        sa.Column("issued_at", sa.DateTime(), nullable=False),
        sa.Column("valid_at", sa.DateTime(), nullable=False),
        sa.Column("pm25", sa.Double(), nullable=True),
        sa.Column("pm10", sa.Double(), nullable=True),
        sa.Column("so2", sa.Double(), nullable=True),
        sa.Column("no2", sa.Double(), nullable=True),
        sa.Column("co", sa.Double(), nullable=True),
        sa.Column("o3", sa.Double(), nullable=True),
        sa.Column("aqi", sa.Double(), nullable=True),
        sa.Column("pm25_q10", sa.Double(), nullable=True),
        sa.Column("pm10_q10", sa.Double(), nullable=True),
        sa.Column("so2_q10", sa.Double(), nullable=True),
        sa.Column("no2_q10", sa.Double(), nullable=True),
        sa.Column("co_q10", sa.Double(), nullable=True),
        sa.Column("o3_q10", sa.Double(), nullable=True),
        sa.Column("aqi_q10", sa.Double(), nullable=True),
        sa.Column("pm25_q90", sa.Double(), nullable=True),
        sa.Column("pm10_q90", sa.Double(), nullable=True),
        sa.Column("so2_q90", sa.Double(), nullable=True),
        sa.Column("no2_q90", sa.Double(), nullable=True),
        sa.Column("co_q90", sa.Double(), nullable=True),
        sa.Column("o3_q90", sa.Double(), nullable=True),
        sa.Column("aqi_q90", sa.Double(), nullable=True),
        sa.Column("p_over_100", sa.Double(), nullable=True),
        sa.Column("p_over_150", sa.Double(), nullable=True),
        sa.Column("p_over_200", sa.Double(), nullable=True),
        sa.Column("primary_pollutant", sa.Text(), nullable=True),
        sa.Column("fallback", sa.Text(), nullable=True),
        sa.PrimaryKeyConstraint("city", "resolution", "lead", name=op.f("pk_newest_forecasts")),
    )
    op.create_table(
        "observations",
        sa.Column("city_id", sa.Integer(), nullable=False),
        sa.Column("resolution", sa.Text(), nullable=False),
        sa.Column("observed_at", sa.BigInteger(), nullable=False),
        sa.Column("source", sa.Text(), nullable=False),
        sa.Column("batch_id", sa.Integer(), nullable=False),
        sa.Column("pm25", sa.Double(), nullable=True),
        sa.Column("pm10", sa.Double(), nullable=True),
        sa.Column("so2", sa.Double(), nullable=True),
        sa.Column("no2", sa.Double(), nullable=True),
        sa.Column("co", sa.Double(), nullable=True),
        sa.Column("o3", sa.Double(), nullable=True),
        sa.PrimaryKeyConstraint("city_id", "resolution", "observed_at", name=op.f("pk_observations")),
        sqlite_with_rowid=False,
    )
    op.create_table(
        "other_observations",
        sa.Column("city_id", sa.Integer(), nullable=False),
        sa.Column("resolution", sa.Text(), nullable=False),
        sa.Column("observed_at", sa.BigInteger(), nullable=False),
        sa.Column("source", sa.Text(), nullable=False),
        sa.Column("batch_id", sa.Integer(), nullable=False),
        sa.Column("pm25", sa.Double(), nullable=True),
        sa.Column("pm10", sa.Double(), nullable=True),
        sa.Column("so2", sa.Double(), nullable=True),
        sa.Column("no2", sa.Double(), nullable=True),
        sa.Column("co", sa.Double(), nullable=True),
        sa.Column("o3", sa.Double(), nullable=True),
        sa.PrimaryKeyConstraint(
            "city_id", "resolution", "observed_at", "batch_id", "source", name=op.f("pk_other_observations")
        ),
        sqlite_with_rowid=False,
    )
    op.create_table(
        "runs",
        sa.Column("id", sa.Integer(), nullable=False),
        sa.Column("flow", sa.Text(), nullable=False),
        sa.Column("cities", sa.JSON(), nullable=False),
        sa.Column("as_of", sa.DateTime(), nullable=True),
        sa.Column("started_at", sa.DateTime(), nullable=False),
        sa.Column("alive_at", sa.DateTime(), nullable=False),
        sa.Column("finished_at", sa.DateTime(), nullable=True),
        sa.Column("state", sa.Text(), nullable=False),
        sa.Column("problems", sa.JSON(), nullable=False),
        sa.PrimaryKeyConstraint("id", name=op.f("pk_runs")),
        sqlite_autoincrement=True,
    )
    op.create_index(op.f("ix_runs_flow_started_at"), "runs", ["flow", "started_at"], unique=False)
    op.create_table(
        "score_progress",
        sa.Column("last_issue_id", sa.Integer(), nullable=False),
        sa.Column("through", sa.DateTime(), nullable=False),
        sa.Column("final_before", sa.DateTime(), nullable=False),
    )
    op.create_table(
        "trainings",
        sa.Column("model", sa.Text(), nullable=False),
        sa.Column("city", sa.Text(), nullable=False),
        sa.Column("as_of", sa.DateTime(), nullable=False),
        sa.Column("problem", sa.Text(), nullable=True),
        sa.Column("broken", sa.Boolean(), nullable=False),
        sa.Column("missing_days", sa.Integer(), nullable=False),
        sa.PrimaryKeyConstraint("model", "city", name=op.f("pk_trainings")),
    )
    op.create_table(
        "weather",
        sa.Column("city_id", sa.Integer(), nullable=False),
        sa.Column("resolution", sa.Text(), nullable=False),
        sa.Column("valid_at", sa.BigInteger(), nullable=False),
        sa.Column("issued_at", sa.BigInteger(), nullable=False),
        sa.Column("batch_id", sa.Integer(), nullable=False),
        sa.Column("temperature", sa.Double(), nullable=True),
        sa.Column("temperature_max", sa.Double(), nullable=True),
        sa.Column("dew_point", sa.Double(), nullable=True),
        sa.Column("humidity", sa.Double(), nullable=True),
        sa.Column("pressure", sa.Double(), nullable=True),
        sa.Column("wind_speed", sa.Double(), nullable=True),
        sa.Column("wind_direction", sa.Double(), nullable=True),
        sa.Column("precipitation", sa.Double(), nullable=True),
        sa.Column("sunshine", sa.Double(), nullable=True),
        sa.Column("boundary_layer_height", sa.Double(), nullable=True),
        sa.PrimaryKeyConstraint("city_id", "valid_at", "resolution", "issued_at", "batch_id", name=op.f("pk_weather")),
        sqlite_with_rowid=False,
    )
    op.create_table(
        "alert_events",
        sa.Column("id", sa.Integer(), nullable=False),
        sa.Column("alert_id", sa.Integer(), nullable=False),
        sa.Column("change", sa.Text(), nullable=False),
        sa.Column("at", sa.DateTime(), nullable=False),
        sa.Column("finding", sa.JSON(), nullable=False),
        sa.Column("person", sa.Text(), nullable=True),
        sa.ForeignKeyConstraint(["alert_id"], ["alerts.id"], name=op.f("fk_alert_events_alert_id")),
        sa.PrimaryKeyConstraint("id", name=op.f("pk_alert_events")),
    )
    op.create_index(op.f("ix_alert_events_alert_id"), "alert_events", ["alert_id"], unique=False)
    op.create_table(
        "issues",
        sa.Column("id", sa.Integer(), nullable=False),
        sa.Column("city_id", sa.Integer(), nullable=False),
        sa.Column("model", sa.Text(), nullable=False),
        sa.Column("resolution", sa.Text(), nullable=False),
        sa.Column("origin", sa.DateTime(), nullable=False),
        sa.Column("issued_at", sa.DateTime(), nullable=False),
        sa.Column("fallback", sa.Text(), nullable=True),
        sa.Column("details", sa.JSON(), nullable=False),
        sa.Column("packed", sa.LargeBinary(), nullable=False),
        sa.ForeignKeyConstraint(["city_id"], ["cities.id"], name=op.f("fk_issues_city_id")),
        sa.PrimaryKeyConstraint("id", name=op.f("pk_issues")),
        sqlite_autoincrement=True,
    )
    op.create_index(
        op.f("ix_issues_city_id_model_resolution_origin"),
        "issues",
        ["city_id", "model", "resolution", "origin"],
        unique=False,
    )
    op.create_table(
        "rolled_fits",
        sa.Column("version", sa.Integer(), nullable=False),
        sa.Column("rolled_through", sa.DateTime(), nullable=False),
        sa.Column("data", sa.LargeBinary(), nullable=False),
        sa.ForeignKeyConstraint(["version"], ["fits.version"], name=op.f("fk_rolled_fits_version"), ondelete="CASCADE"),
        sa.PrimaryKeyConstraint("version", name=op.f("pk_rolled_fits")),
    )
    op.create_table(
        "score_sums",
        sa.Column("city_id", sa.Integer(), nullable=False),
        sa.Column("resolution", sa.Text(), nullable=False),
        sa.Column("month", sa.DateTime(), nullable=False),
        sa.Column("model", sa.Text(), nullable=False),
        sa.Column("packed", sa.LargeBinary(), nullable=False),
        sa.ForeignKeyConstraint(["city_id"], ["cities.id"], name=op.f("fk_score_sums_city_id")),
        sa.PrimaryKeyConstraint("city_id", "resolution", "month", "model", name=op.f("pk_score_sums")),
    )
    op.create_table(
        "scored_truths",
        sa.Column("city_id", sa.Integer(), nullable=False),
        sa.Column("resolution", sa.Text(), nullable=False),
        sa.Column("day", sa.DateTime(), nullable=False),
        sa.Column("packed", sa.LargeBinary(), nullable=False),
        sa.ForeignKeyConstraint(["city_id"], ["cities.id"], name=op.f("fk_scored_truths_city_id")),
        sa.PrimaryKeyConstraint("city_id", "resolution", "day", name=op.f("pk_scored_truths")),
    )
    op.create_table(
        "amendments",
        sa.Column("id", sa.Integer(), nullable=False),
        sa.Column("city_id", sa.Integer(), nullable=False),
        sa.Column("issue_id", sa.Integer(), nullable=False),
        sa.Column("day", sa.DateTime(), nullable=False),
        sa.Column("low", sa.Integer(), nullable=False),
        sa.Column("high", sa.Integer(), nullable=False),
        sa.Column("level", sa.Integer(), nullable=False),
        sa.Column("primary_pollutant", sa.Text(), nullable=False),
        sa.Column("author", sa.Text(), nullable=False),
        sa.Column("reason", sa.Text(), nullable=False),
        sa.Column("amended_at", sa.DateTime(), nullable=False),
        sa.ForeignKeyConstraint(["city_id"], ["cities.id"], name=op.f("fk_amendments_city_id")),
        sa.ForeignKeyConstraint(["issue_id"], ["issues.id"], name=op.f("fk_amendments_issue_id")),
        sa.PrimaryKeyConstraint("id", name=op.f("pk_amendments")),
    )
    op.create_index(op.f("ix_amendments_city_id_day"), "amendments", ["city_id", "day"], unique=False)
    op.create_index(op.f("ix_amendments_issue_id"), "amendments", ["issue_id"], unique=False)
    op.create_table(
        "outbox",
        sa.Column("id", sa.Integer(), nullable=False),
        sa.Column("event_id", sa.Integer(), nullable=False),
        sa.Column("channel", sa.Text(), nullable=False),
        sa.Column("title", sa.Text(), nullable=False),
        sa.Column("body", sa.Text(), nullable=False),
        sa.Column("state", sa.Text(), nullable=False),
        sa.Column("attempts", sa.Integer(), nullable=False),
        sa.Column("attempted_at", sa.DateTime(), nullable=True),
        sa.Column("due_at", sa.DateTime(), nullable=False),
        sa.Column("expires_at", sa.DateTime(), nullable=False),
        sa.Column("sent_at", sa.DateTime(), nullable=True),
        sa.Column("error", sa.Text(), nullable=True),
        sa.ForeignKeyConstraint(["event_id"], ["alert_events.id"], name=op.f("fk_outbox_event_id")),
        sa.PrimaryKeyConstraint("id", name=op.f("pk_outbox")),
    )
    op.create_index(op.f("ix_outbox_channel_attempted_at"), "outbox", ["channel", "attempted_at"], unique=False)
    op.create_index(op.f("ix_outbox_event_id"), "outbox", ["event_id"], unique=False)
    op.create_index(op.f("ix_outbox_state"), "outbox", ["state"], unique=False)
