"""The blend: its weights, intervals, coherence, exceedance probabilities and alert triggers."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from airq_core.aqi.forecast import derive_aqi, get_forecast_editions
from airq_core.aqi.index import compute_sub_indices
from airq_core.domain.forecast import AQI_INDEX, Forecast
from airq_core.domain.variables import RESOLUTIONS, THRESHOLDS, VARIABLES
from airq_core.forecasting.blend import Blend, dump_blends, load_blend
from airq_core.forecasting.exceedance import (
    DEFAULT_TRIGGERS,
    compute_alert_flags,
    compute_exceedance_probabilities,
    fit_triggers,
)
from airq_core.verification.scores import coverage, mae
from tests.support.synthetic_air import TYPICAL_CONCENTRATIONS


def simulate_members(resolution="daily", days=14, city_count=40, seed=0, start="2023-03-01 17:00", **log_errors):
    """Return members with independent log errors of the given sizes, the synthetic observations, and ages of zero."""
    rng = np.random.default_rng(seed)
    cities = [str(number) for number in range(city_count)]
    observed = Forecast.create_empty(resolution, pd.date_range(start, periods=days), cities)
    concentrations = observed.value[..., :AQI_INDEX]
    concentrations[...] = 2 * TYPICAL_CONCENTRATIONS * rng.lognormal(0, 0.3, concentrations.shape)
    derive_aqi(observed)
    members = {}
    for name, log_error in ({"persistence": 0.6} | log_errors).items():
        values = observed.value * rng.lognormal(0, log_error, observed.value.shape)
        members[name] = replace(observed, quantiles=observed.quantiles | {0.5: values})
    return members, observed, np.zeros((days, city_count))


def add_intervals(member, log_width):
    ratio = np.exp(log_width)
    return replace(member, quantiles={0.1: member.value / ratio, 0.5: member.value, 0.9: member.value * ratio})


def test_blend_of_two_equally_good_members_has_a_lower_error():
    blend = Blend.fit(*simulate_members(regional=0.2, ghmm=0.2), {})
    members, observed, ages = simulate_members(regional=0.2, ghmm=0.2, seed=1)

    published, weights = blend.combine_members(members, ages, {})

    assert weights["ghmm"].mean() == pytest.approx(0.45, abs=0.1)
    member_error = mae(members["regional"].value[..., 0], observed.value[..., 0])
    assert mae(published.value[..., 0], observed.value[..., 0]) < 0.8 * member_error


def test_inaccurate_default_leader_loses_its_weight():
    members, observed, ages = simulate_members(regional=1.0, ghmm=0.1)

    _, weights = Blend.fit(members, observed, ages, {}).combine_members(members, ages, {})

    assert weights["ghmm"].min() > 0.85


def test_blend_fitted_on_one_city_is_no_worse_than_the_best_member():
    members, observed, ages = simulate_members(seed=99, regional=0.15, ghmm=0.5)
    pollutants = np.s_[..., :AQI_INDEX]
    member_error = mae(members["regional"].value[pollutants], observed.value[pollutants])

    for seed in range(5):
        blend = Blend.fit(*simulate_members(city_count=1, seed=seed, regional=0.15, ghmm=0.5), {})
        published, _ = blend.combine_members(members, ages, {})

        assert mae(published.value[pollutants], observed.value[pollutants]) / member_error < 1.01


def test_fit_on_three_days_keeps_the_defaults():
    members, observed, ages = simulate_members(days=3, regional=1.0, ghmm=0.1)

    blend = Blend.fit(members, observed, ages, {})

    assert (blend.shares["regional"] == 1).all()
    assert (blend.factors == Blend.create_default("daily").factors).all()


@pytest.mark.parametrize("resolution", RESOLUTIONS)
@pytest.mark.parametrize("available_names", [["regional", "ghmm"], ["ghmm"], []])
def test_intervals_cover_80_percent_with_any_subset_of_members(resolution, available_names):
    def simulate_overconfident_members(seed):
        city_count = 40 if resolution == "daily" else 15
        members, observed, ages = simulate_members(resolution, city_count=city_count, seed=seed, regional=0.2, ghmm=0.4)
        return members | {"regional": add_intervals(members["regional"], 0.05)}, observed, ages

    blend = Blend.fit(*simulate_overconfident_members(0), {})
    members, observed, ages = simulate_overconfident_members(1)

    published, _ = blend.combine_members({name: members[name] for name in [*available_names, "persistence"]}, ages, {})

    for leads in np.array_split(np.arange(observed.value.shape[2]), 3):
        index = np.s_[:, :, leads, :AQI_INDEX]
        assert 0.75 <= coverage(published.q10[index], published.q90[index], observed.value[index]) <= 0.85


def test_city_with_smaller_errors_gets_narrower_intervals_in_the_first_hours():
    members, observed, ages = simulate_members("hourly", city_count=6, regional=0.2)
    members["regional"].value[:, 0] = np.sqrt(members["regional"].value[:, 0] * observed.value[:, 0])

    factors = Blend.fit(members, observed, ages, {}).fit_city_factors(members, observed, ages, {}).city_factors

    assert factors["0"][0] < 0.7
    assert factors["1"][0] > 0.9
    assert factors["0"][-1] == 1


@given(
    resolution=st.sampled_from(RESOLUTIONS),
    seed=st.integers(0, 1000),
    log_error=st.floats(0, 2),
    missing_rate=st.floats(0, 0.9),
    overrides=st.sampled_from([{}, {"aqi": "ghmm"}, {"aqi": "ghmm", "pm25": "persistence"}]),
)
def test_published_forecast_is_coherent_for_any_members(resolution, seed, log_error, missing_rate, overrides):
    members, _, ages = simulate_members(
        resolution, days=3, city_count=3, seed=seed, start="2026-02-26", regional=log_error, ghmm=log_error
    )
    members["regional"] = add_intervals(members["regional"], log_error)
    for index, member in enumerate(members.values()):
        member.value[np.random.default_rng([seed, index]).random(member.value.shape) < missing_rate] = np.nan

    published, weights = Blend.create_default(resolution).combine_members(members, ages, overrides)

    has_value = np.isfinite(published.value)
    is_ordered = (published.q10 >= 0) & (published.q10 <= published.value) & (published.value <= published.q90)
    assert has_value[sum(weights.values()) > 0].all()
    assert is_ordered[has_value].all()
    assert not (published.q90[..., AQI_INDEX] > 500).any()
    for values in (published.q10, published.value, published.q90):
        sub_indices = compute_sub_indices(values[..., :AQI_INDEX], resolution, get_forecast_editions(published))
        assert not (sub_indices > values[..., [AQI_INDEX]]).any()
    if resolution == "daily":
        assert np.isfinite(published.exceedance[has_value[..., AQI_INDEX]]).all()
        assert not (np.diff(published.exceedance) > 0).any()
        assert not (np.diff(published.alerts) > 0).any()
        median = np.where(weights["persistence"] == 1, np.nan, published.value)  # persistence's value is not a median
        for values, probability in ((published.q10, 0.9), (median, 0.5), (published.q90, 0.1)):
            assert (published.exceedance[values[..., [AQI_INDEX]] > THRESHOLDS] >= probability).all()
            assert (published.exceedance[values[..., [AQI_INDEX]] <= THRESHOLDS] <= probability).all()


def test_primary_pollutant_has_the_highest_sub_index():
    members, _, ages = simulate_members(days=1, city_count=1)
    members["persistence"].value[...] = [30, 40, 5, 20, 0.5, 200, 137]

    published, _ = Blend.create_default("daily").combine_members(members, ages, {})

    assert set(published.to_table("published").query("variable == 'aqi'")["primary"]) == {VARIABLES[5]}


def test_trigger_falls_after_events_at_low_probabilities_and_is_unchanged_without_events():
    _, observed, _ = simulate_members()
    observed.value[..., AQI_INDEX] = np.minimum(observed.value[..., AQI_INDEX], 200)
    underconfident = replace(observed, exceedance=np.where(observed.value[..., [AQI_INDEX]] > THRESHOLDS, 0.08, 0.01))

    triggers = fit_triggers(underconfident, observed)

    assert (triggers[:2] < DEFAULT_TRIGGERS[:2]).all()
    assert triggers[2] == DEFAULT_TRIGGERS[2]


@pytest.mark.parametrize(
    ("probabilities", "expected"),
    [
        ([0.3, 0.3, 0.1, 0.05, 0.05, 0.3], [0, 1, 0, 0, 0, 1]),
        ([0.9, 0.45, 0.36, 0.35, 0.35, 0.35], [1, 1, 0, 0, 0, 0]),
        ([0.6, 0.4, 0.6, 0.6, 0.6, 0.6], [1, 0, 1, 1, 1, 1]),
    ],
)
def test_alert_requires_more_than_the_background_probability(probabilities, expected):
    assert compute_alert_flags(np.array(probabilities)[:, None], np.array([0.2])).ravel().tolist() == expected


def test_forecast_with_weather_has_a_higher_trigger():
    members, _, ages = simulate_members(days=1, city_count=2, regional=0)
    members["regional"].value[...] = 1
    members["regional"].value[..., AQI_INDEX] = 60
    members["regional"].value[:, :, 1, AQI_INDEX] = 165
    members["regional"] = add_intervals(members["regional"], 0.35)

    published, _ = Blend.create_default("daily").combine_members(members, ages, {}, with_weather=[[True, False]])

    assert published.exceedance[0, :, 1, 2] == pytest.approx(0.23, abs=0.03)
    assert published.alerts[0, :, 1, 2].tolist() == [0, 1]


def test_leading_members_primary_pollutant_overrides_that_of_the_medians():
    members, _, ages = simulate_members(days=1, city_count=1, regional=0)
    members["regional"].value[...] = [70, 150, 5, 10, 0.5, 20, 105]  # sub-indices of 94 and 100
    members["regional"] = replace(add_intervals(members["regional"], 0.3), primary=members["regional"].primary.copy())
    members["regional"].primary[...] = np.arange(6) == 0

    published, _ = Blend.create_default("daily").combine_members(members, ages, {})

    assert set(published.to_table("")["primary"]) == {"pm25", ""}


def test_saved_blend_gives_the_same_forecast():
    members, observed, ages = simulate_members(regional=0.2, ghmm=0.2)
    blend = Blend.fit(members, observed, ages, {})
    expected, _ = blend.combine_members(members, ages, {})

    published, _ = load_blend(dump_blends({"daily": blend}), "daily").combine_members(members, ages, {})

    pd.testing.assert_frame_equal(published.to_table(""), expected.to_table(""))


def test_thresholds_at_q10_and_q90_are_exceeded_with_90_and_10_percent():
    forecast = Forecast.create_empty("daily", pd.date_range("2023-03-01", periods=1), ["北京"])
    forecast.q10[...] = 100.5
    forecast.value[...] = 120
    forecast.q90[...] = 150.5

    assert compute_exceedance_probabilities(forecast)[0, 0, 1, :2].tolist() == [0.9, 0.1]
