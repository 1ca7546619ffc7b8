"""Dust raises threshold alerts, but no warning colour."""

import numpy as np
import pytest

from airq_core.alerts.rules import apply_rule
from airq_core.alerts.wording import format_alert_text
from airq_core.aqi.forecast import derive_aqi
from airq_core.domain.forecast import AQI_INDEX, Forecast
from airq_core.settings.alerts import AlertRule
from tests.alerts.synthetic_forecasts import ORIGIN, make_recent_observations

# PM2.5 and PM10
CLEAN = (10, 20)
SMOG = (180, 230)
DUST = (130, 900)


def make_concentrations(days):
    """Extend (PM2.5, PM10) pairs to a [day, pollutant] array with clean gases."""
    return np.array([[*day, 5, 10, 0.4, 18] for day in days], float)


def get_fired_finding(*days, observed=(), resolution="daily", **rule):
    forecast = Forecast.create_empty(resolution, [ORIGIN], ["济南"])
    forecast.value[0, 0, :, :AQI_INDEX] = make_concentrations([*days, *[CLEAN] * (forecast.value.shape[2] - len(days))])
    recent = make_recent_observations(*({"pm25": pm25, "pm10": pm10} for pm25, pm10 in observed))
    return apply_rule(AlertRule(resolution=resolution, **rule), derive_aqi(forecast), recent).fired_finding


@pytest.mark.parametrize("day", [DUST, (60, 380), (520, 3_000)])
def test_dust_fires_the_threshold_with_advice_but_no_colour(day):
    finding = get_fired_finding(day, day, day)

    assert (finding.threshold, finding.colour) == (200, None)
    assert "Dust gets no warning colour" in format_alert_text("济南", "opened", finding, "en")[1]
    assert "沙尘" in format_alert_text("济南", "opened", finding, "zh")[1]


@pytest.mark.parametrize("day", [(450, 620), (520, 700), (np.nan, 620)])
def test_smog_has_a_colour_although_pm10_is_primary(day):
    finding = get_fired_finding(day, day, day)

    assert finding.colour == "red"
    assert "Dust" not in format_alert_text("济南", "opened", finding, "en")[1]


def test_dust_days_do_not_extend_a_smog_episode():
    assert get_fired_finding(SMOG, observed=[SMOG, (300, 380)]).colour == "red"
    assert get_fired_finding(SMOG, observed=[DUST, DUST]).colour == "yellow"
    assert get_fired_finding(SMOG, DUST, DUST).colour == "yellow"


def test_hourly_pm10_rule_includes_dust_advice():
    finding = get_fired_finding(CLEAN, DUST, resolution="hourly", variable="pm10", thresholds=[600])

    assert "Dust gets no warning colour" in format_alert_text("济南", "opened", finding, "en")[1]
