"""Tests of the GHMM study and its comparators."""

from dataclasses import replace
from datetime import datetime
from unittest.mock import patch

import numpy as np
import pandas as pd
import pytest

from airq_core.history import History
from airq_core.studies.ghmm import comparators
from airq_core.studies.ghmm.experiments import DIRECT, DIRECT_WITH_EMISSIONS, FUSED, INDIRECT_WITH_EMISSIONS
from airq_core.studies.ghmm.study import NO_EMISSIONS_WARNING, STUDY, UPPER_BOUND_WARNING
from airq_core.studies.report import PERSISTENCE, Table, write_report
from airq_core.studies.study import StudyRequest
from tests.support.synthetic_weather import CITY, make_wind_driven_tables

pytestmark = pytest.mark.slow

REQUEST = StudyRequest((CITY,), datetime(2023, 1, 1), datetime(2023, 8, 1), datetime(2023, 8, 20), quick=True)
OBSERVATIONS, WEATHER, EMISSIONS = make_wind_driven_tables(days=232, emission_effect=0.8)


def get_table(report, name):
    parts = (part for section in report.sections for part in section.parts)
    return next(part.rows for part in parts if isinstance(part, Table) and part.name == name)


def list_warnings(report):
    return [section.warning for section in report.sections if section.warning]


@pytest.fixture(scope="module", autouse=True)
def reduced_arima_orders():
    with patch.object(comparators, "ARIMA_ORDERS", range(2)):
        yield


@pytest.fixture(scope="module")
def report():
    return STUDY.run(History.from_tables(OBSERVATIONS, weather=WEATHER, emissions=EMISSIONS), REQUEST)


def test_all_four_experiments_run_and_identify_the_effective_emission(report):
    experiment_maes = get_table(report, "table-6").set_index("Model")["MAE"]
    emission_maes = get_table(report, "table-4").set_index("Model")["MAE"]

    assert experiment_maes[DIRECT_WITH_EMISSIONS] < experiment_maes[DIRECT] < experiment_maes[PERSISTENCE]
    assert np.isfinite(experiment_maes[INDIRECT_WITH_EMISSIONS])
    assert emission_maes.drop(DIRECT_WITH_EMISSIONS).idxmin() == "AQI and emitted NOx"


def test_observed_weather_is_labelled_an_upper_bound(report):
    assert list_warnings(report) == [UPPER_BOUND_WARNING]


def test_report_is_written_with_tables_and_figures(report, tmp_path):
    page = write_report(report, REQUEST.format_settings(), tmp_path)

    assert "Table 7" in page.read_text("utf-8")
    assert len(pd.read_csv(tmp_path / "forecasts.csv")) == 20
    assert (tmp_path / "fusion.png").stat().st_size > 10_000


def test_only_the_labelled_fusion_depends_on_future_observations(report):
    altered = OBSERVATIONS.copy()
    altered.loc[altered["observed_at"] >= "2023-08-10", ["pm25", "pm10"]] *= 3

    altered_report = STUDY.run(History.from_tables(altered, weather=WEATHER, emissions=EMISSIONS), REQUEST)

    before = get_table(report, "forecasts").set_index("Date")[:"2023-08-10"]
    after = get_table(altered_report, "forecasts").set_index("Date")[:"2023-08-10"]
    changed_columns = before.columns[~np.isclose(before, after).all(axis=0)]
    assert FUSED in before
    assert changed_columns.tolist() == ["Observed", "Fusion, weighted on the test days (leaks)"]


def test_study_tolerates_gaps_and_warns_of_missing_emissions_and_weather():
    observations_with_gaps = OBSERVATIONS.drop(index=[50, 211, 220])

    report = STUDY.run(History.from_tables(observations_with_gaps), replace(REQUEST, start=datetime(2023, 2, 1)))

    assert list_warnings(report)[0] == NO_EMISSIONS_WARNING
    assert list_warnings(report)[1].startswith("The fusion was not run")
    assert get_table(report, "table-2")["MAE"].notna().all()


@pytest.mark.parametrize("comparator", [comparators.forecast_traditional_ghmm, comparators.forecast_corrected_matching])
def test_comparator_forecasts_a_periodic_series(comparator):
    aqi = np.resize([40.0, 80, 120, 160, 200, 240], 150) + np.random.default_rng(0).normal(0, 1, 150)

    np.testing.assert_allclose(comparator(aqi, 130), aqi[130:], atol=6)


def test_arima_recovers_an_autoregression():
    aqi = np.full(400, 100.0)
    noise = np.random.default_rng(0).normal(0, 10, 400)
    for day in range(1, 400):
        aqi[day] = 100 + 0.6 * (aqi[day - 1] - 100) + noise[day]

    assert np.abs(comparators.forecast_arima(aqi, 380) - (aqi - noise)[380:]).mean() < 2
