"""Tests of `airq export` and its CSV format."""

import io
from datetime import datetime

import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from airq_core.alerts.tracking import review_alerts
from airq_core.export.csv_format import to_csv
from airq_core.settings.root import Settings
from airq_core.store.alerts import acknowledge_episode
from airq_core.store.batches import save_fetched_table
from airq_core.store.observations import save_observations
from tests.alerts.synthetic_forecasts import ORIGIN, make_daily_forecast, store_forecast
from tests.support.synthetic_air import make_hourly_observations


def parse_csv_output(outcome):
    assert outcome.status == 0, outcome.messages
    return pd.read_csv(io.StringIO(outcome.output), dtype=str, keep_default_na=False)


def store_observations(database, table):
    with database.write() as connection:
        save_fetched_table(connection, save_observations, table, "test", datetime(2024, 1, 1))


def test_observations_include_both_resolutions_with_aqi_and_flags(airq, any_database):
    table = make_hourly_observations(days=1, cities=["北京"]).assign(pm25=[70, 72] * 12, pm10=20, no2=10, o3=15)
    table.loc[0, ["so2", "co"]] = None, -1
    store_observations(any_database, table)

    exported = parse_csv_output(airq("export", "observations"))

    first_hour = exported.iloc[0]
    day = exported.iloc[-1]
    assert len(exported) == 25
    assert first_hour[["observed_at", "so2", "aqi", "flagged"]].tolist() == ["2023-01-01T01:00:00+08:00", "", "", "co"]
    assert day[["observed_at", "pm25", "aqi", "primary", "source"]].tolist() == [
        "2023-01-01",
        "71",
        "95",
        "pm25",
        "hours",
    ]
    assert len(parse_csv_output(airq("export", "observations", "--resolution", "daily", "--city", "110000"))) == 1


def test_exported_observations_round_trip_through_import(airq, database, tmp_path, monkeypatch):
    store_observations(database, make_hourly_observations(days=3).drop(index=[4, 5, 6, 7, 8]))
    original_export = airq("export", "observations").output
    (tmp_path / "export.csv").write_text(original_export)
    monkeypatch.setenv("AIRQ_HOME", str(tmp_path / "other"))

    assert airq("import", tmp_path / "export.csv").status == 0
    assert airq("export", "observations").output == original_export


def test_forecasts_and_alerts_are_exported(airq, any_database):
    store_forecast(any_database, make_daily_forecast(40, 160, 170))
    review_alerts(any_database, Settings(), ["淄博"], ORIGIN, ORIGIN, notify=False)
    with any_database.write() as connection:
        acknowledge_episode(connection, 1, "=1+1", ORIGIN)

    tomorrow = parse_csv_output(airq("export", "forecasts")).iloc[1]
    alert = parse_csv_output(airq("export", "alerts")).iloc[0]

    assert ",".join(tomorrow[:10]) == "淄博,published,daily,2023-12-20T08:00:00+08:00,2023-12-21,1,aqi,160,112,224"
    assert tomorrow[["alert_100", "alert_150", "alert_200"]].tolist() == ["1", "1", "0"]
    assert alert[["threshold", "colour", "starts_at", "acknowledged_by"]].tolist() == [
        "150",
        "yellow",
        "2023-12-21",
        "'=1+1",
    ]


@pytest.mark.parametrize("record_type", ["observations", "forecasts", "alerts"])
def test_empty_database_exports_only_a_header(airq, database, record_type):
    exported = parse_csv_output(airq("export", record_type))

    assert exported.empty
    assert "city" in exported


def test_unknown_city_is_a_usage_error(airq, database):
    outcome = airq("export", "alerts", "--city", "Atlantis")

    assert (outcome.status, outcome.output) == (2, "")
    assert "Atlantis" in outcome.messages


@given(st.lists(st.tuples(st.text('a霾,;"\n =', min_size=1), st.floats(allow_nan=False)), min_size=1, max_size=5))
def test_csv_round_trips_text_and_numbers_and_escapes_formulas(cells):
    table = pd.DataFrame(cells, columns=["text", "number"])

    parsed = pd.read_csv(io.StringIO(to_csv(table)), dtype={"text": str, "number": float}, float_precision="round_trip")

    assert parsed["number"].tolist() == table["number"].tolist()
    assert parsed["text"].str.removeprefix("'").tolist() == table["text"].tolist()
    assert not parsed["text"].str.lstrip().str.startswith("=").any()
