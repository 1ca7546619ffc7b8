"""Additive score sums, against the score functions."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

from airq_core.aqi.filing_range import compute_filing_range
from airq_core.domain.forecast import AQI_INDEX
from airq_core.verification import scores
from airq_core.verification.score_sums import POLLUTION_SUBSETS, ScoreSums, sum_cases
from airq_core.verification.score_terms import TERMS, ForecastCases

CASE_COUNT = 12
VALUES = arrays(float, (4, CASE_COUNT, 7), elements=st.integers(0, 500).map(float) | st.just(np.nan), fill=st.nothing())
PRIMARY = arrays(bool, (2, CASE_COUNT, 6))
LEADS = np.arange(CASE_COUNT) % 10
RNG = np.random.default_rng(0)
SAMPLE = RNG.integers(1, 400, (4, CASE_COUNT, 7)).astype(float), RNG.random((2, CASE_COUNT, 6)) < 0.3


def compute_sums(values, primary, case_slice=slice(None)):
    """Sum a slice of the cases.

    `values` is [4, case, variable]: the forecast, the baseline, the half-width of their intervals, and the observation.
    `primary` is [2, case, pollutant]: forecast and observed.
    """
    value, baseline, spread, observed = values[:, case_slice]
    alerts = np.full((len(value), 3), np.nan)
    predicts_primary = np.ones(len(value), bool)
    model_cases, baseline_cases = (
        ForecastCases(median, median - spread, median + spread, alerts, primary[0, case_slice], predicts_primary)
        for median in (value, baseline)
    )
    leads = LEADS[case_slice]
    sums_by_group = sum_cases("daily", leads % 2, leads, model_cases, baseline_cases, observed, primary[1, case_slice])
    return ScoreSums.from_parts(sums_by_group.values())


@given(VALUES, PRIMARY, st.sampled_from([((0, 6), -1, 500), ((3, 6), 100, 500), ((5, 6), 200, 500), ((2, 2), 50, 100)]))
def test_sums_match_the_score_functions_on_complete_cases(values, primary, subset):
    levels, min_aqi_exclusive, max_aqi = subset
    is_complete = np.isfinite(values[[0, 1, 3], :, AQI_INDEX]).all(axis=0)
    observed_aqi = values[3, :, AQI_INDEX]
    is_selected = is_complete & (min_aqi_exclusive < observed_aqi) & (observed_aqi <= max_aqi)
    value, baseline, spread, observed = values[:, is_selected, AQI_INDEX]
    general_scores = (scores.mae, scores.mse, scores.rmse, scores.bias, scores.mape, scores.r2)
    aqi_scores = (scores.range_accuracy, scores.level_accuracy, scores.level_range_accuracy)
    expected = {score.__name__: score(value, observed) for score in (*general_scores, *aqi_scores)}
    expected["coverage"] = scores.coverage(value - spread, value + spread, observed)
    expected["filed_range_accuracy"] = scores.coverage(*compute_filing_range(value), observed)
    expected["primary_accuracy"] = scores.primary_accuracy(*primary[:, is_selected])
    expected["correlation"] = np.corrcoef(value, observed)[0, 1] if min(len({*value}), len({*observed})) > 1 else np.nan
    expected["nmb"] = (value - observed).sum() / (observed.sum() or np.nan)
    expected["nme"] = abs(value - observed).sum() / (observed.sum() or np.nan)
    counts = scores.contingency(value > 150, observed, threshold=150)
    expected |= {"n": is_selected.sum(), "hits_150": counts[0], "misses_150": counts[1], "false_alarms_150": counts[2]}

    actual = compute_sums(values, primary).compute_scores("aqi", levels=levels)

    for name, score in expected.items():
        assert actual.model[name] == (None if np.isnan(score) else pytest.approx(score, abs=1e-9)), name
    assert actual.persistence["mae"] == (pytest.approx(scores.mae(baseline, observed)) if is_selected.any() else None)


@given(VALUES, PRIMARY, st.integers(0, CASE_COUNT))
def test_serialised_parts_add_up_to_the_total(values, primary, split):
    parts = (
        compute_sums(values * 0.37, primary, case_slice).to_bytes() for case_slice in (slice(split), slice(split, None))
    )

    total = ScoreSums.from_parts(map(ScoreSums.from_bytes, parts))
    expected = compute_sums(values * 0.37, primary)

    assert total.cells.tolist() == expected.cells.tolist()
    np.testing.assert_allclose(total.values, expected.values, rtol=1e-12)


def test_sums_without_a_term_count_only_in_scores_that_do_not_need_it(monkeypatch):
    old = compute_sums(*SAMPLE, slice(6))
    new = compute_sums(*SAMPLE, slice(6, None))
    term_indices = [TERMS.index(name) for name in ("absolute", "n", "error", "squared")]
    with monkeypatch.context() as patch:
        patch.setattr("airq_core.verification.score_sums.TERMS", [TERMS[index] for index in term_indices])
        packed = ScoreSums(old.cells, old.values[..., term_indices], old.availability).to_bytes()

    actual = ScoreSums.from_parts([ScoreSums.from_bytes(packed), new]).compute_scores("pm25").model

    for name in ("n", "mae", "rmse", "bias"):
        assert actual[name] == compute_sums(*SAMPLE).compute_scores("pm25").model[name]
    for name in ("nmb", "nme", "correlation", "r2", "coverage"):
        assert actual[name] == new.compute_scores("pm25").model[name]
        assert ScoreSums.from_bytes(packed).compute_scores("pm25").model[name] is None


def test_case_without_an_observed_aqi_is_in_no_level():
    values = SAMPLE[0].copy()
    values[3, :, AQI_INDEX] = np.nan

    sums = compute_sums(values, SAMPLE[1])

    assert [sums.compute_scores("pm25", levels=levels).n for levels in (POLLUTION_SUBSETS["all"], (1, 6))] == [
        CASE_COUNT,
        0,
    ]
