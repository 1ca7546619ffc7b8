"""The demonstration's bundled stations, and the weather forecasts that are simulated from them."""

from zipfile import ZipFile

import numpy as np
import pandas as pd
import pytest

from airq_app.demo.beijing_sites import CITY, list_stations, load_site_tables
from airq_app.demo.derive import convert_source_table
from airq_app.demo.simulated_weather import SimulatedWeather
from airq_core.clock import DAY

HOURS = pd.date_range("2014-03-01", "2016-12-01", freq="h")


@pytest.fixture(scope="module")
def tables():
    return load_site_tables()


def compute_daily_anomalies(series):
    daily_means = series.resample("D").mean()
    phase = 2 * np.pi * daily_means.index.day_of_year.to_numpy() / 365.25
    basis = np.column_stack([np.ones_like(phase), np.sin(phase), np.cos(phase), np.sin(2 * phase), np.cos(2 * phase)])
    return daily_means - basis @ np.linalg.lstsq(basis, daily_means)[0]


def test_bundled_tables_match_a_derivation_from_an_independent_copy(shared, tables):
    with ZipFile(shared / "data/beijing_sites_2013_2017.zip") as archive:
        source = pd.concat(pd.read_csv(archive.open(name)) for name in archive.namelist() if name.endswith(".csv"))

    for code, expected in convert_source_table(source).items():
        np.testing.assert_allclose(tables[code][expected.columns], expected)
    urban_rows = source.query("station != 'Dingling' and year == 2016 and month == 12 and day == 21 and hour == 8")
    assert tables[CITY].loc["2016-12-21 08:00", "pm25"] == pytest.approx(urban_rows["PM2.5"].mean(), abs=0.01)


def test_the_stations_have_their_real_names():
    assert [station.label for station in list_stations()[:3]] == ["万寿西宫", "定陵", "东四"]


@pytest.mark.parametrize(("days_earlier", "expected"), [(0, 0.96), (2, 0.91), (6, 0.70)])
def test_simulated_temperature_has_the_declared_anomaly_correlation(tables, days_earlier, expected):
    forecast = SimulatedWeather(tables[CITY]).simulate_forecast(HOURS, HOURS - days_earlier * DAY)["temperature"]

    correlation = compute_daily_anomalies(forecast).corr(compute_daily_anomalies(tables[CITY]["temperature"][HOURS]))

    assert correlation == pytest.approx(expected, abs=0.05)


def test_stations_share_the_errors_of_one_seed_and_not_of_another(tables):
    def simulate_errors(code, seed):
        forecast = SimulatedWeather(tables[code], seed).simulate_forecast(HOURS, HOURS - 2 * DAY)
        return forecast["pressure"] - tables[code]["pressure"][HOURS]

    errors = simulate_errors("1001A", seed=0)

    assert errors.corr(simulate_errors("1009A", seed=0)) > 0.8
    assert errors.corr(simulate_errors("1001A", seed=1)) < 0.3
