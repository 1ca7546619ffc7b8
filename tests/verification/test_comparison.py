"""Several models are compared on exactly the cases that all of them forecast."""

import io
from dataclasses import replace
from datetime import datetime

import numpy as np
import pandas as pd
import pytest
from fastapi.testclient import TestClient
from hypothesis import given, settings
from hypothesis import strategies as st

from airq_app.web.app import create_app
from airq_core.clock import DAY
from airq_core.domain.forecast import AQI_INDEX, Forecast
from airq_core.domain.variables import POLLUTANTS
from airq_core.settings.root import load_settings
from airq_core.store.batches import save_fetched_table
from airq_core.store.forecasts import save_forecast
from airq_core.store.guidance.records import save_guidance
from airq_core.verification.backtest_scores import BacktestScores, build_comparison_table, compute_availability
from airq_core.verification.comparison import compare_by_lead, compare_models, compare_pairs, infer_availability
from airq_core.verification.live_scores import prune_scored_members, score_issues
from tests.support.synthetic_issues import make_noisy_forecast, save_synthetic_issues
from tests.verification.test_live_scores import END, HISTORY, OBSERVATIONS, ORIGINS, import_observations
from tests.web.scene import get_visible_text

ORIGIN_COUNT = 6


def make_random_forecast(rng, missing_fraction=0.0, last_lead=9):
    forecast = Forecast.create_empty("daily", pd.date_range("2023-01-01", periods=ORIGIN_COUNT), ["北京"])
    forecast.value[...] = rng.integers(10, 300, forecast.value.shape)
    forecast.value[rng.random(forecast.value.shape) < missing_fraction] = np.nan
    forecast.value[:, :, last_lead + 1 :] = np.nan
    return forecast


def sum_forecasts(forecasts, baseline, truth):
    availability = compute_availability(forecasts, truth)
    sums_by_model = {}
    for name, forecast in forecasts.items():
        scores = BacktestScores(name, "daily", DAY)
        scores.add_forecasts(forecast, baseline, truth, availability)
        sums_by_model[name] = scores.sums
    return sums_by_model


@settings(max_examples=10, deadline=None, derandomize=True)
@given(seed=st.integers(0, 1000), last_lead=st.integers(2, 9), missing_fraction=st.floats(0, 0.2))
def test_scores_equal_those_of_the_intersection_of_cases(seed, last_lead, missing_fraction):
    rng = np.random.default_rng(seed)
    truth, baseline, published, member = (make_random_forecast(rng, missing_fraction) for _ in range(4))
    forecasts = {"published": published, "ghmm": member, "cmaq": make_random_forecast(rng, missing_fraction, last_lead)}
    errors = np.array([np.abs(entry.value - truth.value)[:, 0, 1:6, 0] for entry in (*forecasts.values(), baseline)])
    is_common = np.isfinite(errors).all(axis=0)

    comparison = compare_models(sum_forecasts(forecasts, baseline, truth), "pm25", (1, 5))

    assert comparison.case_count == is_common.sum()
    assert [pair.n for pair in comparison.scores.values()] == [is_common.sum()] * 3
    assert [pair.model["mae"] for pair in comparison.scores.values()] == pytest.approx(errors[:3, is_common].mean(1))
    assert comparison.scores["cmaq"].persistence["mae"] == pytest.approx(errors[3, is_common].mean())


def test_model_without_common_cases_is_named_and_compared_in_a_pair():
    rng = np.random.default_rng(0)
    truth, baseline, published, cmaq, cuace = (make_random_forecast(rng) for _ in range(5))
    cmaq.value[4:] = np.nan
    cuace.value[:4] = np.nan
    sums = sum_forecasts({"published": published, "cuace": cuace, "cmaq": cmaq}, baseline, truth)

    comparison = compare_models(sums, "aqi", (1, 5))
    pairs = compare_pairs(sums, "published", "aqi", (1, 5))

    assert (list(comparison.scores), comparison.excluded_models) == (["published", "cmaq"], ["cuace"])
    assert {model: pair.case_count for model, pair in pairs.items()} == {"cuace": 2 * 5, "cmaq": 4 * 5}


def test_each_lead_compares_the_models_that_reach_it():
    rng = np.random.default_rng(0)
    truth, baseline, published = (make_random_forecast(rng) for _ in range(3))
    sums = sum_forecasts({"published": published, "cmaq": make_random_forecast(rng, last_lead=2)}, baseline, truth)

    by_lead = compare_by_lead(sums, "aqi")
    table = build_comparison_table(sums, "daily").query("subset == 'common' and variable == 'aqi'")

    assert [len(comparison.scores) for comparison in by_lead.values()] == [2] * 3 + [1] * 7
    assert table[["model", "leads", "cases"]].to_numpy().tolist() == [
        [model, "1-2", 2 * ORIGIN_COUNT] for model in ("published", "cmaq", "persistence")
    ]


def test_sums_stored_without_availability_are_compared_where_their_cases_agree():
    rng = np.random.default_rng(0)
    truth, baseline, published = (make_random_forecast(rng) for _ in range(3))
    cmaq = make_random_forecast(rng, last_lead=2)
    cmaq.value[0, 0, 2] = np.nan
    truth.value[..., AQI_INDEX] = 80  # one cell for each lead
    sums = sum_forecasts({"published": published, "cmaq": cmaq}, baseline, truth)
    unrecorded = {model: replace(entry, availability=((),) * len(entry.cells)) for model, entry in sums.items()}
    unrecorded = {model: entry.from_parts([entry]) for model, entry in unrecorded.items()}

    comparison = compare_models(infer_availability(unrecorded), "aqi", (1, 5))

    assert (comparison.leads, comparison.case_count) == ((1, 1), ORIGIN_COUNT)
    expected_mae = np.abs(published.value[:, 0, 1, AQI_INDEX] - 80).mean()
    assert comparison.scores["published"].model["mae"] == pytest.approx(expected_mae)


def test_page_and_api_compare_common_cases_after_pruning(database):
    import_observations(database, OBSERVATIONS)
    tables = [save_synthetic_issues(database, HISTORY, ["北京"], origin, resolutions=["daily"]) for origin in ORIGINS]
    with database.write() as connection:
        for origin in ORIGINS[::2]:
            cmaq = make_noisy_forecast(HISTORY, ["北京"], origin, "daily", seed=7).reindex_leads(range(3))
            save_forecast(connection, "cmaq", cmaq, origin)
            tables.append(cmaq.round_values().to_table("cmaq"))
    score_issues(database, END)
    with database.write() as connection:
        prune_scored_members(connection, END)
    rows = pd.concat(tables).query("variable == 'aqi' and 1 <= lead <= 5")
    cases = rows.pivot(index=["origin", "valid_at"], columns="model", values="value").dropna()
    valid_times = cases.index.get_level_values("valid_at")
    errors = cases.sub(HISTORY.daily.table("北京")["aqi"][valid_times].to_numpy(), axis=0).abs()
    client = TestClient(create_app(load_settings(), database, lambda: END), "http://localhost")

    text = get_visible_text(client.get("/verification?city=北京", headers={"Accept-Language": "en"})).partition(
        "By model"
    )[2]
    response = client.get("/api/v1/comparison?city=北京&resolution=daily&month=2023-01&format=csv")

    assert "The same 8 cases for every model: days +1 to +2." in text
    assert f"Published 8 {errors['published'].mean():.1f} " in text
    assert f"cmaq 8 {errors['cmaq'].mean():.1f} " in text
    headline = pd.read_csv(io.StringIO(response.text)).query("row == 'headline'").set_index("model")
    january_errors = errors[valid_times < datetime(2023, 2, 1)]
    assert set(headline["n"]) == {len(january_errors)}
    assert headline["mae"].to_dict() == pytest.approx(january_errors.mean().to_dict(), abs=1e-4)


def test_backtest_prints_an_imported_model_beside_the_chosen_one(database, airq, tmp_path):
    import_observations(database, OBSERVATIONS)
    days = pd.date_range("2023-02-01", periods=4)
    keys = {"city": "北京", "source": "cmaq", "resolution": "daily", "valid_at": days + DAY, "issued_at": days}
    with database.write() as connection:
        save_fetched_table(connection, save_guidance, pd.DataFrame(keys | dict.fromkeys(POLLUTANTS, 3.0)), "cmaq", END)
    period = ("--start", "2023-02-01T17:00", "--end", "2023-02-06T17:00")

    result = airq("backtest", "daily", "--city", "北京", "--model", "persistence", *period)

    lines = result.output.partition("all of them forecast")[2].splitlines()
    rows = [line.replace("|", " ").split()[:4] for line in lines if "aqi" in line]
    assert rows == [["aqi", "1", "persistence", "4"], ["aqi", "1", "cmaq", "4"]]
