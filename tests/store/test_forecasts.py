"""Saving forecasts as issues, and reading them back."""

from datetime import datetime

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import array_shapes, arrays
from sqlalchemy import func, select

from airq_core.aqi.forecast import derive_aqi
from airq_core.clock import HOUR
from airq_core.domain.forecast import Forecast
from airq_core.domain.variables import LEADS
from airq_core.store.database import Database
from airq_core.store.forecast_codec import decode_forecast_without_numpy, decode_forecasts, encode_forecasts
from airq_core.store.forecasts import save_forecast
from airq_core.store.issues import find_issues, list_stored_models, stack_issues
from airq_core.store.schema.forecasts import issues, newest_forecasts, provenances

ORIGIN = datetime(2024, 1, 1, 17)
NOW = datetime(2024, 1, 1, 17, 40)


def read_newest_forecast_rows(connection, city, resolution):
    return connection.execute(
        select(newest_forecasts).filter_by(city=city, resolution=resolution).order_by("lead")
    ).all()


def make_synthetic_forecast(resolution="daily", origin=ORIGIN, seed=0):
    """Return a random forecast for 北京, with no values for 天津."""
    forecast = Forecast.create_empty(resolution, [origin], ["北京", "天津"])
    forecast.value[:, 0] = np.random.default_rng(seed).uniform(0, 400, forecast.value[:, 0].shape)
    forecast.q90[...] = forecast.value * 1.5
    forecast.exceedance[:, 0] = 0.371
    return derive_aqi(forecast)


@pytest.mark.parametrize("resolution", ["hourly", "daily"])
def test_published_issue_round_trips(any_database, resolution):
    forecast = make_synthetic_forecast(resolution)
    with any_database.write() as connection:
        cities = save_forecast(connection, "published", forecast, NOW, fallbacks={"北京": "not fitted"})
        (issue,) = find_issues(connection, "北京", resolution)
        rows = read_newest_forecast_rows(connection, "北京", resolution)

    assert cities == ["北京"]
    assert issue.fallback == "not fitted"
    assert issue.issued_at == NOW
    assert issue.forecast.to_table("m").astype(str).equals(forecast.round_values().to_table("m").astype(str))
    assert [row.pm25 for row in rows] == forecast.value[0, 0, :, 0].round(1).tolist()
    assert (rows[0].origin, rows[0].pm25_q10, rows[0].p_over_150) == (ORIGIN, None, 0.37)


def test_repeated_forecast_adds_nothing_and_a_changed_one_adds_an_issue(any_database):
    with any_database.write() as connection:
        saved_cities = [
            save_forecast(connection, "ghmm", make_synthetic_forecast(seed=seed), NOW) for seed in (0, 0, 1, 0)
        ]

        assert saved_cities == [["北京"], [], ["北京"], ["北京"]]
        assert len(find_issues(connection, "北京", "daily", "ghmm")) == 3


def test_replay_of_an_old_origin_does_not_become_the_newest(any_database):
    with any_database.write() as connection:
        save_forecast(connection, "published", make_synthetic_forecast(), NOW)
        save_forecast(connection, "published", make_synthetic_forecast(origin=datetime(2023, 5, 1)), NOW)

        assert read_newest_forecast_rows(connection, "北京", "daily")[0].origin == ORIGIN


def test_issues_stay_readable_when_the_published_leads_change(any_database, monkeypatch):
    short_forecast = make_synthetic_forecast()
    with any_database.write() as connection:
        save_forecast(connection, "published", short_forecast, NOW)
        monkeypatch.setitem(LEADS, "daily", range(15))
        save_forecast(connection, "published", make_synthetic_forecast(seed=1), NOW)
        save_forecast(connection, "cmaq", make_synthetic_forecast().reindex_leads(range(1, 3)), NOW)
        long_issue, short_issue = find_issues(connection, "北京", "daily")

        assert list_stored_models(connection) == ["published", "cmaq"]
        assert list(find_issues(connection, "北京", "daily", "cmaq")[0].decode_by_lead()) == [1, 2]
    assert (short_issue.leads, long_issue.leads) == (short_forecast.leads, range(15))
    stacked_values = stack_issues([short_issue, long_issue]).value[:, 0]
    np.testing.assert_array_equal(
        stacked_values[0, : len(short_forecast.leads)], short_forecast.round_values().value[0, 0]
    )
    assert np.isnan(stacked_values[0, len(short_forecast.leads) :]).all()
    assert np.isfinite(stacked_values[1]).all()


@given(st.integers(0, 3), st.integers(1, 20), st.sets(st.sampled_from([0.025, 0.25, 0.75, 0.95])), st.integers(0, 99))
def test_any_leads_variables_and_quantiles_round_trip(tmp_path_factory, first_lead, lead_count, extra_levels, seed):
    rng = np.random.default_rng(seed)
    leads = range(first_lead, first_lead + lead_count)
    forecast = Forecast.create_empty("daily", [ORIGIN], ["北京"], leads, sorted({0.1, 0.5, 0.9, *extra_levels}))
    variable_indices = [0, *rng.choice(7, 3)]
    for values in forecast.quantiles.values():
        values[..., variable_indices] = rng.integers(0, 500, values[..., variable_indices].shape)
    with (
        Database(f"sqlite:///{tmp_path_factory.getbasetemp()}/quantiles.db") as database,
        database.write() as connection,
    ):
        save_forecast(connection, "any", forecast, NOW)
        (issue,) = find_issues(connection, "北京", "daily", "any")
        connection.rollback()

    assert (issue.forecast.leads, issue.forecast.variables) == (leads, forecast.variables)
    np.testing.assert_equal(issue.forecast.get_columns(), forecast.get_columns())
    assert [values["pm25_q90"] for values in issue.decode_by_lead().values()] == forecast.q90[0, 0, :, 0].tolist()


EXTREME_HUNDREDTHS = (
    st.sampled_from([-1, 0, 10**9]) | st.integers(0, 10**9) | st.integers(0, 50).map(lambda tenths: 10 * tenths)
)


@given(arrays(np.int32, array_shapes(min_dims=3, max_dims=3), elements=EXTREME_HUNDREDTHS))
def test_codec_round_trips_with_and_without_numpy(hundredths):
    values = np.where(hundredths < 0, np.nan, hundredths / 100)
    _, column_count, lead_count = values.shape
    column_names = ["pm25", *(f"pm25_q{percent}" for percent in range(1, column_count))]

    packed_issues = encode_forecasts(values, column_names)

    np.testing.assert_array_equal(decode_forecasts(packed_issues, column_count, lead_count), values)
    nested_lists = [decode_forecast_without_numpy(packed, column_count, lead_count) for packed in packed_issues]
    np.testing.assert_array_equal(np.array(nested_lists, float), values)


def test_shared_details_are_stored_once_and_round_trip(any_database):
    weights = {"aqi": {"regional": [0.75] * 300}}
    hourly_details = [
        {"weights": weights, "weather": hour < 3, "newest_observation": f"{hour}:00"} for hour in range(5)
    ]
    with any_database.write() as connection:
        for hour, details in enumerate(hourly_details):
            save_forecast(
                connection,
                "published",
                make_synthetic_forecast(origin=ORIGIN + hour * HOUR),
                NOW,
                details={"北京": details},
            )

        assert [issue.details for issue in find_issues(connection, "北京", "daily")] == hourly_details[::-1]
        assert connection.scalar(select(func.count()).select_from(provenances)) == 2
        assert all("weights" not in details for details in connection.scalars(select(issues.c.details)))
