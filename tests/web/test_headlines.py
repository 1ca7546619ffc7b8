"""Test the sentence that opens a page, and the geometry of the chart beneath it."""

from dataclasses import replace
from datetime import datetime

import pytest

from airq_app.web.headlines import find_main_event, format_city_headline, format_region_headline
from airq_app.web.page_translator import PageTranslator
from airq_app.web.timeline import Timeline, list_timeline_dates
from airq_app.web.warning_days import DayWarning
from airq_core.aqi.levels import get_aqi_level
from airq_core.clock import DAY
from airq_core.forecasting.issue_values import IssuedDay

THURSDAY = datetime(2015, 12, 17)
ENGLISH = PageTranslator("en", THURSDAY)
SMOG = [50, 90, 160, 220, 230, 260, 190, 120]
ORANGE = {THURSDAY + lead * DAY: DayWarning("orange", 0.45 if lead == 4 else 0.4, 0.8) for lead in range(2, 7)}


def build_days(values, probability=0.6):
    days = [
        IssuedDay(
            THURSDAY + lead * DAY, aqi, aqi - 20, aqi + 20, get_aqi_level(aqi).number, "", 3 * [probability], False
        )
        for lead, aqi in enumerate(values)
    ]
    return {day.day: day for day in days}


@pytest.mark.parametrize(
    ("language", "expected"),
    [
        ("en", "Heavy pollution likely from Saturday to Wednesday, worst on Tuesday"),
        ("zh", "预计周六至周三出现重污染天气，周二最重"),
    ],
)
def test_warning_gives_its_period_peak_and_highest_probability(language, expected):
    event = find_main_event(build_days(SMOG), ORANGE)

    assert format_city_headline(PageTranslator(language, THURSDAY), event, THURSDAY) == expected
    assert event.warning == DayWarning("orange", 0.45, 0.8)
    assert event.earlier is None


def test_later_higher_colour_keeps_the_episode_in_progress():
    warnings = {THURSDAY: DayWarning("yellow", 0.9), THURSDAY + 3 * DAY: DayWarning("red", 0.5)}

    event = find_main_event(build_days([210, 60, 90, 320]), warnings)

    assert (event.warning.colour, event.earlier.warning.colour) == ("red", "yellow")
    assert format_city_headline(ENGLISH, event.earlier, THURSDAY) == "Heavy pollution likely today"
    region_headline, _ = format_region_headline(ENGLISH, {"保定": event, "廊坊": event}, THURSDAY)
    assert region_headline == "Heavy pollution likely today and on Sunday, in 2 of 2 cities"


@pytest.mark.parametrize(
    ("values", "probability", "expected"),
    [
        ([40, 100, 60], 0.1, "No polluted day expected through 19 Dec"),
        ([40, 101, 60], 0.6, "Light air pollution likely tomorrow"),
        ([170, 160, 120], 0.4, "Moderate pollution possible through tomorrow, worst today"),
        (7 * [40] + [120], 0.6, "Light air pollution likely on 24 Dec"),  # "Thursday" would mean today
        ([40, 120] + 7 * [40] + [250], 0.6, "Light air pollution likely tomorrow"),
    ],
)
def test_headline_without_warning_describes_peak(values, probability, expected):
    assert format_city_headline(ENGLISH, find_main_event(build_days(values, probability), {}), THURSDAY) == expected


def test_dust_alert_outranks_higher_peak():
    days = build_days([60, 90, 180])
    days[THURSDAY + DAY] = replace(days[THURSDAY + DAY], dust_probability=0.35, has_dust_alert=True)

    assert format_city_headline(ENGLISH, find_main_event(days, {}), THURSDAY) == "Dust possible tomorrow"


def test_region_counts_cities_with_its_worst_kind_of_event():
    events = {"北京": find_main_event(build_days(SMOG), ORANGE), "承德": find_main_event(build_days([120]), {})}

    headline, worst_city = format_region_headline(ENGLISH, events, None)

    assert headline == "Heavy pollution likely from 19 Dec to 23 Dec, in 1 of 2 cities"
    assert worst_city == "北京"


def test_timeline_breaks_at_missing_days_and_spans_warnings():
    days = build_days([80, 120, 40])
    observed = {THURSDAY - 4 * DAY: 40, THURSDAY - 2 * DAY: 80, THURSDAY - DAY: 120}
    warnings = {THURSDAY - DAY: DayWarning("yellow", 0.9), THURSDAY: DayWarning("yellow", 0.4)}

    timeline = Timeline(list_timeline_dates(days), days, observed, warnings)

    # There are ten columns, and the scale ends at 160.
    assert timeline.build_observed_path() == "M35.0,75.00M55.0,50.00L65.0,25.00"
    assert timeline.build_forecast_path() == "M65.0,25.00L75.0,50.00L85.0,25.00L95.0,75.00"
    assert timeline.list_warning_spans() == [(6, None, None), (2, "yellow", 0.4), (2, None, None)]


def test_region_without_heavy_pollution_counts_every_polluted_city():
    aqi_by_city = {"滨州": 170, "济南": 120, "淄博": 110, "青岛": 80}
    events = {city: find_main_event(build_days([aqi]), {}) for city, aqi in aqi_by_city.items()}

    assert format_region_headline(ENGLISH, events, THURSDAY) == (
        "Light to moderate pollution likely today, in 3 of 4 cities",
        "滨州",
    )
