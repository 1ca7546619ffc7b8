"""Applying one alert rule to one forecast, and the text of the result."""

from datetime import datetime

import pytest

from airq_core.alerts.rules import apply_rule
from airq_core.alerts.wording import format_alert_text
from airq_core.domain.forecast import Forecast
from airq_core.settings.alerts import AlertRule
from tests.alerts.synthetic_forecasts import ORIGIN, make_daily_forecast, make_recent_observations


def get_fired_finding(forecast, observed=(), **rule):
    return apply_rule(AlertRule(**rule), forecast, make_recent_observations(*observed)).fired_finding


@pytest.mark.parametrize(
    ("days", "threshold", "colour"),
    [
        ((101,), 100, None),
        ((151, 100, 151), 150, None),
        ((151, 151), 150, "yellow"),
        ((40, 201), 200, "yellow"),
        ((201, 201), 200, "orange"),
        ((40, 40, 40, 151, 151, 151), 150, "orange"),
        ((201, 300, 201), 200, "orange"),
        ((201, 301, 201), 200, "red"),
        ((201, 201, 201, 40, 301), 200, "orange"),
    ],
)
def test_default_ladder_assigns_threshold_and_colour(days, threshold, colour):
    finding = get_fired_finding(make_daily_forecast(*days))

    assert (finding.threshold, finding.colour) == (threshold, colour)


def test_value_equal_to_the_threshold_does_not_fire():
    assert get_fired_finding(make_daily_forecast(100)) is None


def test_observed_days_count_towards_a_continuing_episode():
    finding = get_fired_finding(make_daily_forecast(160), observed=(130, 130))  # PM2.5 of 130 is an AQI of 172

    assert (finding.colour, finding.days_observed, finding.step_days[0]) == ("orange", 2, datetime(2023, 12, 18))
    assert get_fired_finding(make_daily_forecast(40), observed=(130, 130, 130)) is None


def test_ozone_has_advice_but_no_colour():
    finding = get_fired_finding(make_daily_forecast(210, 210, 210, primary="o3"))

    assert finding.colour is None
    assert "Ozone gets no warning colour" in format_alert_text("淄博", "opened", finding, "en")[1]


def test_default_rule_fires_on_the_forecast_alert_flags():
    forecast = make_daily_forecast(40, 130)
    forecast.alerts[0, 0, 1] = [1, 1, 0]

    finding = get_fired_finding(forecast)

    assert (finding.threshold, finding.peak, finding.starts_at) == (150, 130, datetime(2023, 12, 21))


def test_rule_can_override_chance_and_lead():
    forecast = make_daily_forecast(40, 40, 100)  # its q90 is 140, which it exceeds with probability 0.1

    assert get_fired_finding(forecast, thresholds=[140], chance=0.09).chance == pytest.approx(0.1, abs=0.011)
    assert get_fired_finding(forecast, thresholds=[140], chance=0.12) is None
    assert get_fired_finding(forecast, thresholds=[140], chance=0.09, lead=1) is None
    assert get_fired_finding(make_daily_forecast(300, 300), thresholds=[], ladder=[]) is None


def test_hourly_rule_fires_on_a_pollutant():
    forecast = Forecast.create_empty("hourly", [ORIGIN], ["淄博"])
    forecast.value[0, 0, :, 1] = [80] * 4 + [700, 900] + [80] * 66

    finding = get_fired_finding(forecast, resolution="hourly", variable="pm10", thresholds=[600])

    body = format_alert_text("淄博", "opened", finding, "en")[1]
    assert "20 Dec 13:00 to 20 Dec 14:00: hourly PM10 may pass 600 µg/m³.\nForecast peak: 900 µg/m³" in body


@pytest.mark.parametrize(
    ("language", "expected"),
    [
        ("zh", ["淄博", "12月21日至12月22日", "橙色", "230（重度污染）", "%", "PM2.5", "留在室内", "非官方"]),
        ("en", ["Zibo", "21 Dec to 22 Dec", "orange", "230 (Heavily polluted)", "%", "PM2.5", "stay in", "Unofficial"]),
    ],
)
def test_message_states_place_period_severity_probability_and_advice(language, expected):
    text = "\n".join(
        format_alert_text("淄博", "opened", get_fired_finding(make_daily_forecast(40, 210, 230)), language)
    )

    assert [part for part in expected if part not in text] == []


def test_message_lists_fired_days_and_the_last_observation():
    finding = get_fired_finding(make_daily_forecast(40, 120, 40, 40, 130, 125), observed=[75])

    _, body = format_alert_text("淄博", "opened", finding, "en")

    assert "21 Dec, 24 Dec to 25 Dec: daily AQI may pass 100." in body
    assert "peak: 130 (Lightly polluted), 24 Dec." in body
    assert "Observed on 19 Dec: 100 (Good)." in body


def test_advice_is_conditional_if_the_peak_is_below_the_threshold():
    finding = get_fired_finding(make_daily_forecast(180), thresholds=[200], chance=0.1)

    _, body = format_alert_text("淄博", "opened", finding, "en")

    assert "If it passes 200: The young, the old and people with heart or lung disease should stay in" in body


def test_hourly_aqi_rule_has_a_lead_in_hours_and_no_colour():
    forecast = Forecast.create_empty("hourly", [ORIGIN], ["淄博"])
    forecast.value[0, 0, :, -1] = [90, 160, 160, 160] + [250] * 68

    finding = get_fired_finding(forecast, resolution="hourly", lead=4)

    assert (finding.threshold, finding.colour, finding.starts_at.hour, finding.ends_at.hour) == (150, None, 10, 12)


def test_colour_fires_on_probability_without_meeting_central_values():
    finding = get_fired_finding(make_daily_forecast(40, 40, 145, 195, 190, 175, 60))

    assert (finding.colour, finding.step.over, finding.step_peak_at.day) == ("orange", 150, 23)
    assert [day.day for day in finding.step_days] == [22, 25]
    forecast = make_daily_forecast(40, 195)
    assert get_fired_finding(forecast).colour == "yellow"
    assert (
        "yellow condition has a chance of 4"
        in format_alert_text("淄博", "opened", get_fired_finding(forecast), "en")[1]
    )
    assert get_fired_finding(forecast, chance=0.6).colour is None


def test_stored_colour_probabilities_take_precedence():
    forecast = make_daily_forecast(40, 195)
    forecast.colours[...] = 0
    forecast.colours[0, 0, 1] = [0.71, 0.46, 0.02]

    finding = get_fired_finding(forecast)

    assert (finding.colour, finding.colour_chance) == ("orange", 0.46)


@pytest.mark.parametrize(
    ("lead", "fallback", "colour"),
    [(2, False, "orange"), (3, False, "red"), (4, False, "red"), (5, False, "orange"), (3, True, "orange")],
)
def test_red_has_a_lower_trigger_three_and_four_days_ahead_unless_the_forecast_is_a_fallback(lead, fallback, colour):
    forecast = make_daily_forecast(*[195] * 6)
    forecast.colours[...] = 0
    forecast.colours[0, 0, lead] = [0.9, 0.8, 0.25]

    assert apply_rule(AlertRule(), forecast, make_recent_observations(), fallback=fallback).finding.colour == colour


@pytest.mark.parametrize(("lead", "probability", "holding_rank"), [(5, 0.1, 3), (5, 0.09, 0), (6, 0.1, 0)])
def test_red_holds_on_any_day_in_the_horizon(lead, probability, holding_rank):
    forecast = make_daily_forecast(40)
    forecast.colours[...] = 0
    forecast.colours[0, 0, lead] = probability

    assert apply_rule(AlertRule(), forecast, make_recent_observations()).holding_severity.colour == holding_rank


def test_episodes_merge_across_one_clear_day_but_not_two():
    assert [day.day for day in get_fired_finding(make_daily_forecast(280, 280, 40, 280, 280)).step_days] == [20, 24]
    assert [day.day for day in get_fired_finding(make_daily_forecast(280, 280, 40, 40, 280, 280)).step_days] == [20, 21]


def test_custom_ladder_ignores_stored_probabilities():
    forecast = make_daily_forecast(40, 100)
    forecast.colours[...] = 0

    finding = get_fired_finding(forecast, ladder=[{"colour": "orange", "over": 100, "days": 1}])

    assert (finding.colour, finding.colour_chance) == ("orange", pytest.approx(0.49, abs=0.011))


def test_days_beyond_the_default_lead_fire_only_with_a_custom_lead():
    forecast = make_daily_forecast(*[40] * 7, 260)

    assert get_fired_finding(forecast) is None
    assert get_fired_finding(forecast, lead=9).colour == "yellow"
