"""Alert rules applied to a forecaster's amendments."""

from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from airq_core.alerts.amendments import compare_amended_findings, evaluate_amendments
from airq_core.alerts.rules import apply_rule
from airq_core.alerts.wording import format_colour_text
from airq_core.aqi.filing_range import compute_filing_range
from airq_core.aqi.levels import get_aqi_level
from airq_core.clock import DAY, floor_day
from airq_core.forecasting.colours import fill_colour_probabilities
from airq_core.forecasting.recent_observations import OBSERVED_DAYS, RecentObservations
from airq_core.settings.alerts import AlertRule
from airq_core.settings.root import Settings
from airq_core.store.amendments import Amendment
from airq_core.store.issues import find_newest_issues
from airq_core.store.watched_places import load_gazetteer
from tests.alerts.synthetic_forecasts import ORIGIN, make_daily_forecast, store_forecast


def compare_with_amendments(database, *days, primary="pm25", **alerts):
    """Return Jinan's findings, with its days from today amended to each (low, high, level) of `days`."""
    store_forecast(database, make_daily_forecast(230, 240, 180, city="济南"))
    settings = Settings(alerts=alerts)
    amendments = [
        Amendment(0, floor_day(ORIGIN) + lead * DAY, *day, primary, "author", "reason", ORIGIN)
        for lead, day in enumerate(days)
    ]
    with database.read() as connection:
        issues = find_newest_issues(connection, "daily", ORIGIN)
        gazetteer = load_gazetteer(database, settings)
        return compare_amended_findings(connection, settings.alerts, gazetteer, issues, {"济南": amendments})["济南"]


@pytest.mark.parametrize(
    ("days", "colour"),
    [
        ([(201, 250, 5), (301, 350, 6), (201, 230, 5)], "red"),
        ([(201, 250, 5), (270, 320, 6), (180, 220, 5)], "red"),
        ([(201, 250, 5), (270, 320, 5), (201, 230, 5)], "orange"),
        ([(201, 250, 5), (60, 90, 2), (60, 90, 2)], "yellow"),
        ([(110, 150, 3)] * 3, None),
    ],
)
def test_amended_colour_is_independent_of_the_model_colour(database, days, colour):
    model, amended, _ = compare_with_amendments(database, *days)

    assert (model.colour, amended.colour) == ("orange", colour)


def test_colour_met_by_amended_days_alone_has_no_probability(database):
    model, amended, _ = compare_with_amendments(database, (201, 250, 5), (301, 350, 6), (201, 230, 5))

    assert "has a chance of" in format_colour_text(model, "en")
    assert format_colour_text(amended, "en").startswith("The red condition is expected: ")


def test_amended_finding_is_none_without_amendments(database):
    assert compare_with_amendments(database).amended is None


def test_amending_primary_pollutant_to_ozone_removes_the_colour(database):
    assert compare_with_amendments(database, *[(210, 240, 5)] * 3, primary="o3").amended.colour is None


def test_custom_ladder_applies_to_model_and_amended_forecasts(database):
    rules = [{"ladder": [{"colour": "red", "over": 100, "days": 4}]}]

    model, amended, _ = compare_with_amendments(database, *[(110, 140, 3)] * 4, rules=rules)

    assert (model.colour, amended.colour) == (None, "red")


def make_amendment(lead, low, high, level=None):
    level = level or get_aqi_level((low + high) / 2).number
    return Amendment(0, floor_day(ORIGIN) + lead * DAY, low, high, level, "pm25", "author", "reason", ORIGIN)


def make_recent(observed_aqi, hourly_weights):
    """`hourly_weights` is [day, hour], from today on. Each day's weights are normalised to its hourly profile."""
    profiles = np.full((OBSERVED_DAYS + 10, 24), np.nan)
    for lead, weights in enumerate(hourly_weights):
        profiles[OBSERVED_DAYS + lead] = weights / weights.sum()
    days = np.array([40.0] * (OBSERVED_DAYS - len(observed_aqi)) + list(observed_aqi))
    return RecentObservations(days, np.full(7, np.nan), np.full(7, np.nan), profiles)


def get_colour_rank(finding):
    """Return a sort key: the colour, then its probability. A colour without a probability is certain."""
    if finding.colour is None:
        return 0, 0
    return finding.severity.colour, finding.colour_chance or 1


def test_amended_day_keeps_its_hourly_profile():
    """AQI 140 is 107 µg/m³. With 3/4 of each day's PM2.5 between the two noons, those hours average 160: AQI 210."""
    recent = make_recent([], [np.repeat([1, 3], 12), np.repeat([3, 1], 12)])
    amendments = [make_amendment(lead, 130, 150) for lead in (0, 1)]

    assert evaluate_amendments(AlertRule(), make_daily_forecast(40, 40), recent, amendments).finding.colour == "yellow"


def test_raised_day_keeps_the_probability_of_exceeding_its_range():
    forecast = make_daily_forecast(40, 198)
    recent = make_recent([], [])
    model = apply_rule(AlertRule(), forecast, recent).finding

    amended = evaluate_amendments(AlertRule(), forecast, recent, [make_amendment(1, 180, 220)]).finding

    assert (amended.colour, amended.colour_chance) == ("yellow", model.colour_chance)


@settings(max_examples=80)
@given(
    model_aqi=st.lists(st.integers(90, 260), min_size=6, max_size=6),
    observed_aqi=st.lists(st.integers(90, 260), max_size=2),
    other_amendments=st.dictionaries(st.integers(0, 5), st.integers(60, 320), max_size=2),
    lead=st.integers(0, 5),
    increments=st.lists(st.integers(0, 60), min_size=2, max_size=2),
    profile_day_count=st.integers(0, 4),
    seed=st.integers(0, 99),
    fallback=st.booleans(),
    rule=st.sampled_from([AlertRule(), AlertRule(), AlertRule(chance=0.2), AlertRule(lead=3)]),
)
def test_raising_a_day_never_lowers_the_colour_or_its_probability(
    model_aqi, observed_aqi, other_amendments, lead, increments, profile_day_count, seed, fallback, rule
):
    forecast = make_daily_forecast(*model_aqi)
    hourly_weights = np.random.default_rng(seed).uniform(0.2, 2, (profile_day_count, 3)).repeat(8, axis=1)
    recent = make_recent(observed_aqi, hourly_weights)
    fill_colour_probabilities(forecast, 0, [recent], np.array([fallback]))
    other_days = [make_amendment(day, aqi - 20, aqi + 20) for day, aqi in other_amendments.items() if day != lead]
    low, high = map(int, compute_filing_range(model_aqi[lead]))

    def evaluate_offset(offset):
        level = get_aqi_level((low + high) / 2 + offset).number
        level = max(level, get_aqi_level(model_aqi[lead]).number) if offset >= 0 else level
        amendment = make_amendment(lead, low + offset, high + offset, level)
        return evaluate_amendments(rule, forecast, recent, [*other_days, amendment], fallback=fallback).finding

    baseline = apply_rule(rule, forecast, recent, fallback=fallback).finding
    if other_days:
        baseline = evaluate_amendments(rule, forecast, recent, other_days, fallback=fallback).finding
    lowered = [evaluate_offset(-1 - increments[0]), evaluate_offset(-1)]
    raised = [evaluate_offset(increments[0]), evaluate_offset(sum(increments))]

    for findings in ([baseline, *raised], [*lowered, *raised]):
        ranks = list(map(get_colour_rank, findings))
        assert ranks == sorted(ranks)


def test_last_two_filed_days_count_for_a_colour():
    amendments = [make_amendment(lead, 210, 250) for lead in (6, 7)]

    evaluation = evaluate_amendments(AlertRule(), make_daily_forecast(40), make_recent([], []), amendments)

    assert evaluation.finding.colour == "orange"
    assert evaluation.colour_days.is_likely[OBSERVED_DAYS + 5 :].sum(axis=1).tolist() == [0, 2, 2, 0, 0]


@pytest.mark.parametrize(("pm25", "dust", "colour"), [(200, True, None), (200, None, "yellow"), (60, False, "yellow")])
def test_dust_mark_overrides_the_model_concentrations(pm25, dust, colour):
    forecast = make_daily_forecast(40, 250)
    forecast.value[0, 0, 1, :2] = (pm25, 380)
    amendment = replace(make_amendment(1, 230, 280), primary_pollutant="pm10", dust=dust)

    assert evaluate_amendments(AlertRule(), forecast, make_recent([], []), [amendment]).finding.colour == colour
