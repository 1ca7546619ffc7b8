"""Merging observations from several sources, and undoing imports."""

from collections import namedtuple
from datetime import datetime

import numpy as np
import pandas as pd
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from sqlalchemy import delete, select

from airq_core.domain.observation_sources import OBSERVATION_SOURCES
from airq_core.history import History
from airq_core.store.batches import create_batch, undo_import
from airq_core.store.history import load_history
from airq_core.store.observations import SaveCounts, save_observations
from airq_core.store.schema.observations import batches, observations, other_observations
from airq_core.tabular.schemas import OBSERVATION_COLUMNS, conform_to_schema
from tests.support.synthetic_air import make_hourly_observations

NOON = datetime(2024, 1, 1, 12)

Arrival = namedtuple("Arrival", "source kind pm25 pm10")
VALUES = st.sampled_from([None, 10.0, 20.0])
IMPORTS = st.builds(Arrival, st.sampled_from(OBSERVATION_SOURCES[:3]), st.just("import"), VALUES, VALUES)
ARRIVALS = st.builds(
    Arrival, st.sampled_from(["cnemc", "archive", "file"]), st.sampled_from(["import", "fetch"]), VALUES, VALUES
)


def save_hour(database, source, available_at=NOON, kind="import", **values):
    """Save `values` for 北京 at NOON in a new batch, and return the batch id and the counts."""
    row = {"city": "北京", "resolution": "hourly", "observed_at": NOON, "source": source} | values
    table = conform_to_schema(pd.DataFrame([row]), OBSERVATION_COLUMNS)
    with database.write() as connection:
        batch_id = create_batch(connection, "test", kind, available_at)
        return batch_id, save_observations(connection, table, batch_id)


def read_effective_values(database):
    """Return the PM2.5 and PM10 of each row of `observations`."""
    with database.read() as connection:
        return [tuple(row) for row in connection.execute(select(observations.c.pm25, observations.c.pm10))]


def delete_all_observations(database):
    with database.write() as connection:
        connection.execute(delete(observations))
        connection.execute(delete(other_observations))


def compute_expected_value(arrivals, pollutant):
    """Return the effective value of `pollutant` after the oldest-first `arrivals` for one hour, by the plain rule."""
    withdrawn_sources = set()
    for source in OBSERVATION_SOURCES:
        fetched_values = [
            getattr(arrival, pollutant) for arrival in arrivals if arrival.source == source and arrival.kind == "fetch"
        ]
        if any(fetched_values) and not fetched_values[-1]:
            withdrawn_sources |= {"cnemc", "archive"} if source == "cnemc" else {source}
    for source in OBSERVATION_SOURCES:
        for arrival in reversed(arrivals):
            if arrival.source == source and source not in withdrawn_sources and getattr(arrival, pollutant):
                return getattr(arrival, pollutant)
    return None


def compute_expected_rows(arrivals):
    """Return what `read_effective_values` should give after `arrivals`."""
    row = (compute_expected_value(arrivals, "pm25"), compute_expected_value(arrivals, "pm10"))
    return [row] if any(row) else []


def test_history_round_trips_and_saving_it_again_changes_nothing(any_database):
    table = make_hourly_observations(days=9).drop(index=[5, 300])
    table.loc[7, "co"] = np.nan
    expected = History.from_tables(table)

    with any_database.write() as connection:
        counts = [save_observations(connection, table, create_batch(connection, "a", "import", NOON)) for _ in range(2)]
        loaded = load_history(connection, expected.end, 30)

    assert counts == [SaveCounts(new=len(table)), SaveCounts(unchanged=len(table))]
    assert loaded.cities == expected.cities
    np.testing.assert_array_equal(loaded.hourly.values, expected.hourly.values)
    np.testing.assert_array_equal(loaded.daily.values, expected.daily.values)


def test_revision_keeps_the_earlier_value_with_its_arrival_time(any_database):
    save_hour(any_database, "cnemc", pm25=28)

    _, counts = save_hour(any_database, "cnemc", available_at=datetime(2024, 1, 1, 13), pm25=20)

    with any_database.read() as connection:
        query = select(other_observations.c.pm25, batches.c.available_at)
        superseded_rows = connection.execute(query.where(batches.c.id == other_observations.c.batch_id)).all()
    assert counts == SaveCounts(changed=1)
    assert read_effective_values(any_database) == [(20, None)]
    assert superseded_rows == [(28, NOON)]


def test_lower_ranked_source_fills_missing_values_but_replaces_none(any_database):
    save_hour(any_database, "cnemc", pm25=50)

    assert save_hour(any_database, "stations", pm25=55, pm10=90)[1] == SaveCounts(changed=1)
    assert save_hour(any_database, "archive", pm25=51)[1] == SaveCounts(outranked=1)
    assert read_effective_values(any_database) == [(50, 90)]


@settings(suppress_health_check=[HealthCheck.function_scoped_fixture], max_examples=20)
@given(st.lists(IMPORTS, min_size=1, max_size=4))
def test_best_and_newest_value_is_effective_and_undoing_restores_each_earlier_state(any_database, arrivals):
    delete_all_observations(any_database)
    earlier_rows_by_batch = {}
    for arrival in arrivals:
        earlier_rows = read_effective_values(any_database)
        batch_id, _ = save_hour(any_database, **arrival._asdict())
        earlier_rows_by_batch[batch_id] = earlier_rows

    assert read_effective_values(any_database) == compute_expected_rows(arrivals)
    for batch_id, earlier_rows in reversed(earlier_rows_by_batch.items()):
        with any_database.write() as connection:
            undo_import(connection, batch_id, NOON)
        assert read_effective_values(any_database) == earlier_rows


@settings(suppress_health_check=[HealthCheck.function_scoped_fixture], max_examples=60)
@given(st.lists(ARRIVALS, min_size=2, max_size=5))
def test_feeds_withdraw_values_and_undoing_every_import_leaves_the_fetched_values(database, arrivals):
    delete_all_observations(database)
    import_ids = []
    for arrival in arrivals:
        batch_id, _ = save_hour(database, **arrival._asdict())
        if arrival.kind == "import":
            import_ids.append(batch_id)

    assert read_effective_values(database) == compute_expected_rows(arrivals)
    for batch_id in import_ids:
        with database.write() as connection:
            undo_import(connection, batch_id, NOON)
    fetches = [arrival for arrival in arrivals if arrival.kind == "fetch"]
    assert read_effective_values(database) == compute_expected_rows(fetches)
