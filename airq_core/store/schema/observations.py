"""Tables of observations, weather and emissions, and of the batches in which they arrived."""

from sqlalchemy import BigInteger, Column, DateTime, Double, Integer, PrimaryKeyConstraint, Table, Text

from airq_core.domain.variables import BASIC_WEATHER_VARIABLES, EMISSION_VARIABLES, POLLUTANTS
from airq_core.store.schema.base import metadata

# One row for each fetch or imported file.
batches = Table(
    "batches",
    metadata,
    Column("id", Integer, primary_key=True),
    Column("name", Text, nullable=False),
    Column("kind", Text, nullable=False),  # import or fetch
    Column("available_at", DateTime, nullable=False),
    Column("undone_at", DateTime),
    sqlite_autoincrement=True,
)


def _create_series_table(name: str, labels: list[Column], value_names: tuple[str, ...], key_names: list[str]) -> Table:
    """Define a table of `city_id`, `labels`, `batch_id` and float values, keyed by `city_id` and `key_names`.

    It declares no foreign keys, which would be checked for each of millions of rows.
    """
    return Table(
        name,
        metadata,
        Column("city_id", Integer, nullable=False),
        *labels,
        Column("batch_id", Integer, nullable=False),
        *(Column(value_name, Double) for value_name in value_names),
        PrimaryKeyConstraint("city_id", *key_names),
        sqlite_with_rowid=False,
    )


def _create_text_column(name: str) -> Column:
    return Column(name, Text, nullable=False)


def _create_unix_time_column(name: str) -> Column:
    return Column(name, BigInteger, nullable=False)


def _create_observation_labels() -> list[Column]:
    return [_create_text_column("resolution"), _create_unix_time_column("observed_at"), _create_text_column("source")]


# The effective values: for each pollutant, that of the best source which gave one.
observations = _create_series_table(
    "observations", _create_observation_labels(), POLLUTANTS, ["resolution", "observed_at"]
)

# Every row received that is not in `observations` unchanged: outranked, revised or completed by another.
other_observations = _create_series_table(
    "other_observations", _create_observation_labels(), POLLUTANTS, ["resolution", "observed_at", "batch_id", "source"]
)

# For users' SQL: observed weather and the newest forecasts. The program itself reads `guidance`.
weather = _create_series_table(
    "weather",
    [_create_text_column("resolution"), _create_unix_time_column("valid_at"), _create_unix_time_column("issued_at")],
    BASIC_WEATHER_VARIABLES,
    ["valid_at", "resolution", "issued_at", "batch_id"],
)

emissions = _create_series_table(
    "emissions", [_create_unix_time_column("date")], EMISSION_VARIABLES, ["date", "batch_id"]
)
