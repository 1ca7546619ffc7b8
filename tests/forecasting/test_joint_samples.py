"""Joint samples of the AQI over leads."""

import numpy as np
import pandas as pd
import pytest

from airq_core.domain.forecast import AQI_INDEX, Forecast
from airq_core.domain.variables import THRESHOLDS
from airq_core.forecasting.exceedance import compute_exceedance_probabilities
from airq_core.forecasting.joint_samples import compute_lead_correlation, sample_paths


def test_marginal_frequencies_match_the_exceedance_probabilities():
    forecast = Forecast.create_empty("daily", pd.date_range("2023-12-01", periods=2), ["北京"])
    forecast.value[..., AQI_INDEX] = np.random.default_rng(0).uniform(60, 250, forecast.value.shape[:3])
    forecast.q10[...] = forecast.value * 0.6
    forecast.q90[...] = forecast.value * 1.4

    paths = sample_paths(
        *(quantile[..., AQI_INDEX] for quantile in (forecast.q10, forecast.value, forecast.q90)), "daily"
    )

    frequencies = (paths.round()[..., None] > THRESHOLDS).mean(axis=0)
    assert frequencies == pytest.approx(compute_exceedance_probabilities(forecast), abs=0.007)


@pytest.mark.parametrize(("resolution", "lag"), [("daily", 1), ("daily", 4), ("hourly", 6)])
def test_joint_exceedance_of_two_medians_matches_sheppards_formula(resolution, lag):
    paths = sample_paths(*np.repeat([[100], [150], [220]], 10, axis=1), resolution)

    both_exceed = (paths[:, :-lag] > 150) & (paths[:, lag:] > 150)

    expected = 1 / 4 + np.arcsin(compute_lead_correlation(resolution, lag)) / (2 * np.pi)
    assert both_exceed.mean() == pytest.approx(expected, abs=0.015)


def test_missing_lead_stays_nan_and_zero_width_lead_stays_constant():
    paths = sample_paths(np.array([80, np.nan]), np.array([80, np.nan]), np.array([80, np.nan]), "daily", path_count=20)

    assert paths == pytest.approx(np.tile([80, np.nan], (20, 1)), nan_ok=True)


def test_tail_above_q90_and_200_is_compressed_in_logs():
    paths = sample_paths(np.array([90]), np.array([190]), np.array([290]), "daily", path_count=81)

    # The top sample is the quantile 161/162, at log(161) / log(9) = 2.313 widths. A width is log(300 / 200).
    assert paths.max() == pytest.approx(300 * 1.5 ** (0.6 * 1.3127) - 10, abs=0.1)
