"""Weather normalization on made-up series with known answers, and through the exports and the page."""

import io
from datetime import datetime
from threading import Event

import numpy as np
import pandas as pd
import pytest
from fastapi.testclient import TestClient
from hypothesis import given, settings
from hypothesis import strategies as st

from airq_app.web.app import create_app
from airq_core.assessment.change import Period, average_series, split_change
from airq_core.assessment.normalization import NormalizedSeries, normalize_city
from airq_core.clock import DAY
from airq_core.domain.variables import POLLUTANTS, WEATHER_VARIABLES
from airq_core.settings.root import load_settings
from airq_core.store.batches import save_fetched_table
from airq_core.store.guidance.records import save_guidance
from tests.support.fake_models import store_observations
from tests.support.synthetic_emissions import DATES, FIRST_DAY, IS_LAST_YEAR, make_weather_driven_series
from tests.web.scene import get_visible_text

LAST_YEAR = Period(datetime(2022, 1, 1), datetime(2022, 12, 31))
WEEK = Period(datetime(2022, 11, 7), datetime(2022, 11, 13))
CUT = np.where(IS_LAST_YEAR, 0.8, 1)


def normalize_pm25(seed, **options):
    return normalize_city(FIRST_DAY, *make_weather_driven_series(seed, **options)).series["pm25"]


@pytest.fixture
def stored_series(database, home):
    """Store a 20% cut in 2022 for three cities. 保定 has temperatures but no wind."""
    for seed, city in enumerate(("北京", "天津", "保定")):
        concentrations, weather = make_weather_driven_series(seed, CUT, noise=0.1)
        keys = {"city": city, "resolution": "daily"}
        observations = pd.DataFrame(concentrations, columns=POLLUTANTS)
        store_observations(database, observations.assign(**keys, observed_at=DATES, source="file"))
        table = pd.DataFrame(weather, columns=WEATHER_VARIABLES).drop(columns=["wind_speed"] if city == "保定" else [])
        table = table.assign(**keys, source="observed", valid_at=DATES, issued_at=DATES + DAY)
        with database.write() as connection:
            save_fetched_table(connection, save_guidance, table, "synthetic", FIRST_DAY)
    (home / "airq.toml").write_text('[groups]\nnorth = ["北京", "天津", "保定"]', "utf-8")


@settings(max_examples=6, deadline=None, derandomize=True)
@given(seed=st.integers(0, 1000), has_cut=st.booleans(), wind_factor=st.sampled_from([0.7, 1, 1.5]))
def test_planted_cut_is_recovered_whatever_the_wind(seed, has_cut, wind_factor):
    wind_factors = np.where(IS_LAST_YEAR, wind_factor, 1)

    series = normalize_pm25(seed, emission_factors=CUT if has_cut else 1, wind_factors=wind_factors, noise=0.1)
    split = split_change(series, LAST_YEAR)

    assert split.rest == pytest.approx(-20 if has_cut else 0, abs=5)
    assert split.weather + split.rest == pytest.approx(split.total)
    assert wind_factor == 1 or split.weather * (1 - wind_factor) > 0


def test_cut_of_one_week_keeps_its_size():
    week_cut = np.where(pd.Series(DATES).between(*WEEK), 0.5, 1)

    uncut, cut = (
        split_change(normalize_pm25(3, emission_factors=factors), WEEK, "preceding_days") for factors in (1, week_cut)
    )

    assert (100 + cut.rest) / (100 + uncut.rest) == pytest.approx(0.5, abs=0.02)
    assert (uncut.includes_zero, cut.includes_zero) == (True, False)


def test_interval_holds_zero_in_about_95_percent_of_unchanged_weeks():
    all_series = [normalize_pm25(seed) for seed in range(2)]
    weeks = [Period(day, day + 6 * DAY) for day in DATES[400:-7:14].to_pydatetime()]

    held = [split_change(series, week).includes_zero for series in all_series for week in weeks]

    assert 0.9 <= np.mean(held) <= 0.99


def test_group_mean_allows_for_a_missing_city():
    city_values = [pd.Series(values, DATES[:3]) for values in ([10, np.nan, 10], [30, 30, 30])]

    group = average_series([NormalizedSeries(values, 2 * values, values.to_numpy()[:, None]) for values in city_values])

    assert (group.observed.tolist(), group.normalized.tolist()) == ([20] * 3, [40] * 3)


def test_baseline_of_february_has_its_leap_day():
    assert Period(datetime(2021, 2, 1), datetime(2021, 2, 28)).get_baseline_period("previous_year").day_count == 29
    leap_day = Period(datetime(2020, 2, 29), datetime(2020, 2, 29))
    assert leap_day.get_baseline_period("previous_year") == (datetime(2019, 2, 28),) * 2


def test_exports_agree_and_name_the_missing_weather(stored_series, airq):
    series_result = airq("export", "normalized", "--city", "north", "--start", "2021-01-01")
    change_result = airq("export", "change", "--city", "north", "--start", "2022-01-01", "--end", "2022-12-31")
    failure = airq("export", "normalized", "--city", "保定")

    series = pd.read_csv(io.StringIO(series_result.output))
    changes = pd.read_csv(io.StringIO(change_result.output)).set_index("city")
    assert list(series) == ["city", "observed_at", "variable", "observed", "normalized"]
    assert list(changes.index) == ["北京", "天津", "north"]
    means = series[series["city"] == "北京"].groupby(series["observed_at"].str[:4])["normalized"].mean()
    assert changes.loc["北京", "rest_percent"] == pytest.approx(100 * (means["2022"] / means["2021"] - 1), abs=0.01)
    assert changes["rest_percent"].tolist() == pytest.approx([-20] * 3, abs=5)
    assert failure.status == 1
    assert "0 have a wind speed" in failure.messages
    assert "Give a period" in airq("export", "change").messages


def test_page_answers_before_the_fit_and_honours_at(stored_series, database, monkeypatch):
    client = TestClient(create_app(load_settings(), database, lambda: datetime(2023, 2, 1)), "http://localhost")
    query = "city=north&at=2022-07-01T08:00&lang=en"
    is_released = Event()
    monkeypatch.setattr("airq_app.web.pages.normalization.FIT_TIMEOUT_SECONDS", 0)
    client.app.state.background.request_result("blocker", is_released.wait)

    try:
        pending = client.get(f"/normalized?{query}")
    finally:
        is_released.set()
    series = pd.read_csv(io.BytesIO(client.get(f"/normalized.csv?{query}").content))
    text = get_visible_text(client.get(f"/normalized?{query}"))
    week_text = get_visible_text(client.get(f"/normalized?{query}&start=2022-05-09&end=2022-05-15"))

    assert "being estimated" in pending.text
    assert pending.headers["refresh"] == "2"
    assert series["observed_at"].max() == "2022-06-30"
    assert "2022-01-01 to 2022-06-30 · against 2021-01-01 to 2021-06-30 · The mean of 2 cities." in text
    assert "It is below zero" in text
    assert "0 have a wind speed" in text
    assert "It includes zero" in week_text.partition("on the four weeks before")[2]
    assert client.get(f"/normalized?{query}&start=2022-05-09&end=2022-05-01").status_code == 422
