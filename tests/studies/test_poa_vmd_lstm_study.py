"""Tests of the POA–VMD–LSTM study, its protocols and its learners."""

from dataclasses import replace
from datetime import datetime
from functools import partial

import numpy as np
import pytest

from airq_core.errors import UsageError
from airq_core.history import History
from airq_core.studies.poa_vmd_lstm import learners, protocols, study
from airq_core.studies.poa_vmd_lstm.published import TABLE_2, TABLE_3
from airq_core.studies.poa_vmd_lstm.tables import compute_improvement
from airq_core.studies.report import Table, write_report
from airq_core.verification.scores import mae
from tests.support.synthetic_air import make_hourly_observations

PM25_SERIES = make_hourly_observations(days=40, cities=["北京"])["pm25"].to_numpy()
TRAINING_HOURS = 800


def fit_predict_linear(inputs, targets, test_inputs):
    add_intercept = partial(np.insert, obj=0, values=1, axis=1)
    coefficients = np.linalg.lstsq(add_intercept(inputs), targets, rcond=1e-8)[0]
    return add_intercept(test_inputs) @ coefficients


def get_tables_by_name(report):
    return {part.name: part.rows for section in report.sections for part in section.parts if isinstance(part, Table)}


@pytest.fixture(autouse=True)
def minimal_study_size(monkeypatch):
    monkeypatch.setattr(study, "QUICK_SIZE", study.StudySize(units=(4,), epochs=1, population=2, rounds=1))


@pytest.mark.parametrize(
    ("protocol", "leaks"),
    [
        (protocols.forecast_undecomposed, False),
        (partial(protocols.forecast_with_causal_modes, modes=8, alpha=672), False),
        (partial(protocols.forecast_with_leaking_modes, modes=8, alpha=672), True),
    ],
)
def test_only_the_leaking_protocol_depends_on_future_hours(protocol, leaks):
    altered = np.concatenate([PM25_SERIES[: TRAINING_HOURS + 50], 3 * PM25_SERIES[TRAINING_HOURS + 50 :]])

    forecast = protocol(PM25_SERIES, TRAINING_HOURS, fit_predict_linear)
    altered_forecast = protocol(altered, TRAINING_HOURS, fit_predict_linear)

    assert len(forecast) == len(PM25_SERIES) - TRAINING_HOURS
    assert np.allclose(forecast[:51], altered_forecast[:51]) != leaks


def test_leaking_protocol_appears_to_forecast_white_noise():
    noise = np.random.default_rng(0).normal(50, 10, 1200)
    irreducible_mae = mae(50, noise[TRAINING_HOURS:])

    leaking_forecast = protocols.forecast_with_leaking_modes(noise, TRAINING_HOURS, fit_predict_linear, 10, 672)
    causal_forecast = protocols.forecast_with_causal_modes(noise, TRAINING_HOURS, fit_predict_linear, 10, 672)

    assert mae(leaking_forecast, noise[TRAINING_HOURS:]) < 0.5 * irreducible_mae
    assert mae(causal_forecast, noise[TRAINING_HOURS:]) > 0.95 * irreducible_mae


@pytest.mark.parametrize(
    "create_learner",
    [
        lambda: partial(learners.fit_predict_bp, seed=0),
        lambda: partial(learners.fit_predict_elm, seed=0),
        lambda: learners.LstmLearner((16,), 60, 0),
    ],
    ids=["BP", "ELM", "LSTM"],
)
def test_each_learner_forecasts_a_sine_wave(create_learner):
    wave = 50 + 20 * np.sin(np.arange(900) / 2)

    forecast = protocols.forecast_undecomposed(wave, TRAINING_HOURS, create_learner())

    assert mae(forecast, wave[TRAINING_HOURS:]) < 1  # persistence has 6.3


def test_equation_14_derives_published_table_3_from_table_2():
    for (city, model, baseline), expected in TABLE_3.items():
        improvement = compute_improvement(np.array(TABLE_2[city, model]), np.array(TABLE_2[city, baseline]))

        np.testing.assert_allclose(improvement, expected, atol=0.1)


def test_paper_dates_use_the_paper_split_and_include_published_scores(tmp_path):
    observations = make_hourly_observations(days=125, cities=["北京"])
    history = History.from_tables(observations)
    request = study.STUDY.build_request(history, ["北京"], quick=True)

    report = study.run_study(history, request)

    table = get_tables_by_name(report)["table-2-honest"].set_index("Model")
    pm25 = observations.set_index("observed_at")["pm25"]["2023-02-01":"2023-04-30"]
    assert table.loc["Persistence", "MAE"] == pytest.approx(pm25.diff().abs().iloc[2000:].mean())
    assert table.loc["POA–VMD–LSTM", "MAE, paper"] == 0.7183
    assert list(table["Hours"]) == [136] * 8
    assert "in place of LSTMs of 100 and 50 units" in report.quick_run_notes[0]
    assert "leaks the future" in write_report(report, request.format_settings(), tmp_path).read_text("utf-8")


def test_other_dates_omit_published_scores_and_gaps_are_not_scored():
    observations = make_hourly_observations(days=40, cities=["北京"], start="2024-01-01 01:00")
    observations.loc[[0, 1, 500, 940, 941], "pm25"] = np.nan
    history = History.from_tables(observations)
    request = study.STUDY.build_request(history, ["北京"], test_start=datetime(2024, 2, 7), quick=True)

    table = get_tables_by_name(study.run_study(history, request))["table-2-leaking"]

    assert "MAE, paper" not in table
    assert set(table["Hours"]) == {3 * 24 - 2}


def test_too_many_cities_are_rejected_before_fitting():
    with pytest.raises(UsageError, match="at most 30 cities"):
        study.run_study(None, replace(study.PAPER_REQUEST, cities=tuple(map(str, range(330)))))
