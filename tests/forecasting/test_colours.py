"""The probabilities of warning colours."""

from itertools import groupby

import numpy as np
import pytest
from scipy.stats import multivariate_normal, norm

from airq_core.aqi.index import compute_sub_index
from airq_core.domain.colour_ladder import DEFAULT_LADDER
from airq_core.domain.forecast import AQI_INDEX, Forecast
from airq_core.domain.variables import WARNING_COLOURS
from airq_core.forecasting.colours import compute_episode_mask, evaluate_ladder_steps, fill_colour_probabilities
from airq_core.forecasting.exceedance import compute_exceedance_probabilities
from airq_core.forecasting.joint_samples import compute_lead_correlation
from tests.alerts.synthetic_forecasts import ORIGIN, make_daily_forecast, make_recent_observations


def compute_colours(forecast, *observed_days, **hourly_data):
    """Fill the probabilities of a one-city `forecast`, and return them as [day, colour]."""
    forecast.exceedance[...] = compute_exceedance_probabilities(forecast)
    recent = make_recent_observations(*observed_days, **hourly_data)
    fill_colour_probabilities(forecast, 0, [recent], np.array([False]))
    return forecast.colours[0, 0]


def compute_reference_episode_mask(daily_aqi, colour):
    """Mark the days in an episode of at least `colour`, with plain loops."""
    episode_days = set()
    for step in DEFAULT_LADDER:
        if WARNING_COLOURS.index(step.colour) < WARNING_COLOURS.index(colour):
            continue
        for is_over, group in groupby(range(len(daily_aqi)), key=lambda day, step=step: daily_aqi[day] > step.over):
            run = list(group)
            if is_over and len(run) >= step.days and max(daily_aqi[run]) > step.peak_over:
                episode_days |= set(run)
    return [day in episode_days or {day - 1, day + 1} <= episode_days for day in range(len(daily_aqi))]


def test_episode_mask_matches_the_reference_implementation():
    paths = np.random.default_rng(0).choice([np.nan, 90, 150, 151, 200, 201, 250, 300, 301], (17, 300))

    mask = compute_episode_mask(DEFAULT_LADDER, evaluate_ladder_steps(DEFAULT_LADDER, paths))

    for rank, colour in enumerate(WARNING_COLOURS):
        assert mask[:, rank].T.tolist() == [compute_reference_episode_mask(path, colour) for path in paths.T]
    assert mask[:, 2].any()


def test_two_consecutive_days_have_the_joint_probability_of_the_copula():
    forecast = make_daily_forecast(40, 195, 195)

    yellow, orange, _ = compute_colours(forecast)[1]

    def compute_joint_exceedance(threshold_index):
        z_score = norm.ppf(forecast.exceedance[0, 0, 1, threshold_index])
        correlation = compute_lead_correlation("daily", np.array(1))
        return multivariate_normal(cov=[[1, correlation], [correlation, 1]]).cdf([z_score, z_score])

    assert orange == pytest.approx(compute_joint_exceedance(2), abs=0.03)
    assert compute_joint_exceedance(1) - 0.03 < yellow < forecast.exceedance[0, 0, 1, 1]


@pytest.mark.parametrize("seed", range(5))
def test_probability_falls_with_the_colour_and_yellow_is_at_least_that_of_exceeding_200(seed):
    forecast = make_daily_forecast(*np.random.default_rng(seed).uniform(60, 330, 10))

    probabilities = compute_colours(forecast)

    assert (np.diff(probabilities) <= 0).all()
    assert (probabilities[:, 0] >= forecast.exceedance[0, 0, :, 2]).all()


def test_after_two_days_over_150_today_is_orange_if_it_exceeds_150():
    forecast = make_daily_forecast(160)

    assert compute_colours(forecast, 130, 130)[0, 1] == pytest.approx(forecast.exceedance[0, 0, 0, 1], abs=0.011)
    assert compute_colours(forecast)[0, 1] == 0


def test_ozone_days_have_zero_colour_probability():
    assert not compute_colours(make_daily_forecast(260, 260, 260, primary="o3"))[:3].any()


def test_episode_from_noon_to_noon_is_yellow_only_with_an_hourly_forecast():
    hourly = Forecast.create_empty("hourly", [ORIGIN], ["淄博"])
    hourly.value[0, 0, :, 0] = [20] * 28 + [180] * 24 + [20] * 20  # from 12:00 tomorrow
    calendar_day_aqi = compute_sub_index("pm25", (20 + 180) / 2, "daily", 2012)
    forecast = make_daily_forecast(29, calendar_day_aqi, calendar_day_aqi)
    forecast.q10[..., AQI_INDEX] = forecast.value[..., AQI_INDEX]
    forecast.q90[..., AQI_INDEX] = forecast.value[..., AQI_INDEX]

    assert not compute_colours(forecast).any()
    assert compute_colours(forecast, hourly=hourly)[:4].tolist() == [[0, 0, 0], [1, 0, 0], [1, 0, 0], [0, 0, 0]]


def test_24_hour_period_combines_observed_and_forecast_hours_across_midnight():
    hourly = Forecast.create_empty("hourly", [ORIGIN], ["淄博"])
    hourly.value[0, 0, :, 0] = [180] * 4 + [20] * 68
    observed_pm25 = np.array([20, 20, 30, 30, 40, 50, 50, 60, 60, 70, 80, 90] + [180] * 20)  # from 01:00 yesterday
    forecast = make_daily_forecast(132)  # twelve hours of 180 and twelve of 20

    assert compute_colours(forecast, 115, hours=observed_pm25, hourly=hourly)[0, 0] > 0.8
    assert compute_colours(forecast, 115)[0, 0] < 0.8
