"""Exceedance probabilities when persistence is the only member."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from airq_core.alerts.rules import apply_rule
from airq_core.aqi.forecast import derive_aqi
from airq_core.domain.forecast import AQI_INDEX, Forecast
from airq_core.forecasting.blend import Blend
from airq_core.settings.alerts import AlertRule
from tests.alerts.synthetic_forecasts import make_recent_observations

DUST_STORM = [220, 1_500, 8, 15, 0.5, 90]


def make_fallback_forecast(values, resolution="daily", interval_factor=1):
    persistence = Forecast.create_empty(resolution, pd.DatetimeIndex(["2023-04-12 08:00"]), ["济南"])
    persistence.value[..., :AQI_INDEX] = values
    blend = Blend.create_default(resolution)
    blend = replace(blend, factors=blend.factors * interval_factor)
    published, _ = blend.combine_members({"persistence": derive_aqi(persistence)}, np.zeros((1, 1)), {})
    return published


def test_fallback_after_a_dust_storm_gives_a_moderate_probability_for_tomorrow():
    """In 2023, 30% of the days after an AQI of 500 exceeded 200, and more than 10% were under 100."""
    forecast = make_fallback_forecast(DUST_STORM)

    assert (forecast.value[..., AQI_INDEX] == 500).all()
    assert forecast.q10[0, 0, 1, AQI_INDEX] < 100
    assert 0.2 < forecast.exceedance[0, 0, 1, 2] < 0.6 < forecast.exceedance[0, 0, 0, 2]


@pytest.mark.parametrize("values", [DUST_STORM, [400, 480, 30, 90, 3, 20]])
def test_fallback_probability_is_capped_even_with_narrow_intervals(values):
    assert make_fallback_forecast(values, interval_factor=0.3).exceedance[0, 0, 1:].max() <= 0.9


def test_alert_probability_equals_the_published_probability():
    forecast = make_fallback_forecast(DUST_STORM)

    finding = apply_rule(AlertRule(), forecast, make_recent_observations(), fallback=True).fired_finding

    assert finding.chance == forecast.exceedance[0, 0, :, 2].max()


def test_fallback_cap_also_applies_to_a_custom_threshold():
    forecast = make_fallback_forecast(DUST_STORM, interval_factor=0.3)

    finding = apply_rule(
        AlertRule(thresholds=[80], chance=0.95), forecast, make_recent_observations(), fallback=True
    ).finding

    assert finding.ends_at == forecast.valid_at[0, 0].item()
