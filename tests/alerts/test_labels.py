"""A colour fires on the central values of any forecast except persistence, whatever its fallback label."""

import pytest

from airq_core.alerts.amendments import compare_amended_findings
from airq_core.alerts.tracking import review_alerts
from airq_core.settings.root import Settings
from airq_core.store.forecasts import save_forecast
from airq_core.store.issues import find_newest_issues
from airq_core.store.watched_places import load_gazetteer
from tests.alerts.alert_cycles import load_episodes
from tests.alerts.synthetic_forecasts import ORIGIN, make_daily_forecast

FULL_WEIGHT = [1.0] * 4


@pytest.mark.parametrize(
    ("label", "weights", "expected_colour"),
    [
        (None, {"aqi": {"regional": FULL_WEIGHT}}, "red"),
        ("Made without ghmm, which failed.", {"aqi": {"regional": FULL_WEIGHT}}, "red"),
        ("Lost data: SO2 never came.", {"aqi": {"regional": [0, 0.9, 1, 1], "persistence": [1, 0.1, 0, 0]}}, "red"),
        ("Persistence stands in for CO.", {"aqi": {"ghmm": FULL_WEIGHT}, "co": {"persistence": FULL_WEIGHT}}, "red"),
        ("Persistence stands in.", {"aqi": {"persistence": FULL_WEIGHT}}, "orange"),
    ],
)
def test_colour_fires_on_central_values_unless_they_are_persistence(database, label, weights, expected_colour):
    """The central values meet the red condition, but its probability is under the trigger of 50%."""
    settings = Settings()
    forecast = make_daily_forecast(205, 305, 205)
    details = {"淄博": {"weight_leads": [0, 1, 2, 4], "weights": weights}}
    with database.write() as connection:
        save_forecast(connection, "published", forecast, ORIGIN, fallbacks={"淄博": label}, details=details)

    review_alerts(database, settings, ["淄博"], ORIGIN, ORIGIN, notify=False)

    finding = load_episodes(database)[0].finding
    assert (finding.colour, finding.fallback) == (expected_colour, label is not None)
    with database.read() as connection:
        issues = find_newest_issues(connection, "daily", ORIGIN)
        comparisons = compare_amended_findings(
            connection, settings.alerts, load_gazetteer(database, settings), issues, {}
        )
    assert comparisons["淄博"].model.colour == expected_colour
