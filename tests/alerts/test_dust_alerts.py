"""Dust from observations to published forecasts and messages."""

import numpy as np
import pytest

from airq_core.alerts.delivery import deliver_alerts
from airq_core.alerts.tracking import review_alerts
from airq_core.alerts.wording import format_alert_text
from airq_core.aqi.dust import PM10_INDEX
from airq_core.clock import DAY, HOUR
from airq_core.domain.forecast import AQI_INDEX
from airq_core.export.forecasts import build_issue_table
from airq_core.forecasting.issuing import issue_forecasts
from airq_core.forecasting.loading import load_ensemble
from airq_core.settings.root import Settings
from airq_core.store.issues import find_newest_issue
from airq_core.training.train import run_training
from tests.alerts.alert_cycles import get_message_texts, load_episode_changes, load_episodes
from tests.support.fake_models import register_fake_models, store_observations
from tests.support.synthetic_dust import START, make_dust_observations

PASSAGE = START + 3 * DAY + 11 * HOUR  # at noon
ORIGIN = PASSAGE - 4 * HOUR


@pytest.fixture
def dusty_database(database):
    store_observations(database, make_dust_observations(7, [PASSAGE]))
    return database


def issue_published(database, resolution, city="德州", origin=ORIGIN, settings=None):
    issue_forecasts(database, settings or Settings(), [city], resolution, origin, origin)
    with database.read() as connection:
        return find_newest_issue(connection, city, resolution, origin)


def test_only_pm10_rows_have_the_cumulative_probability_and_its_flag(dusty_database):
    table = build_issue_table([issue_published(dusty_database, "hourly")])

    rows = table[table["variable"] == "pm10"]
    assert table.drop(rows.index)[["p_dust", "alert_dust"]].isna().all(axis=None)
    assert rows["p_dust"].is_monotonic_increasing
    assert rows["p_dust"].iloc[0] < 0.2 < 0.5 < rows["p_dust"].iloc[11]
    assert (rows["alert_dust"] == (rows["p_dust"] >= 0.2)).all()
    assert rows["q90"].iloc[5] > 420


def test_daily_forecast_agrees_with_the_hourly_probability_and_has_no_colour(dusty_database):
    hourly = issue_published(dusty_database, "hourly").forecast
    daily = issue_published(dusty_database, "daily").forecast

    assert daily.dust[0, 0, 0] == pytest.approx(hourly.dust[0, 0, 24 - ORIGIN.hour - 1], abs=0.02)
    assert daily.dust_alerts[0, 0, 0] == 1
    assert daily.q90[0, 0, 0, PM10_INDEX] > 350
    assert daily.q90[0, 0, 0, AQI_INDEX] > 200
    assert 0.1 < daily.exceedance[0, 0, 0, 2] < daily.exceedance[0, 0, 0, 0]
    assert daily.colours.max() < 0.02
    assert ((daily.q10 <= daily.value) & (daily.value <= daily.q90)).all()


def test_distant_city_keeps_its_forecast(dusty_database):
    daily = issue_published(dusty_database, "daily", city="广州").forecast

    assert np.nanmax(daily.dust) <= 0.01
    assert daily.q90[..., AQI_INDEX].max() < 150


def test_model_named_in_the_settings_is_published_unchanged(dusty_database):
    settings = Settings(models={"published": {"hourly": {"pm10": "persistence"}}})

    hourly = issue_published(dusty_database, "hourly", settings=settings).forecast

    assert hourly.dust.max() > 0.5
    assert hourly.q90[..., PM10_INDEX].max() < 150


def test_storm_is_one_episode_with_upwind_cities_and_arrival(dusty_database, settings, robot):
    for hours in (-24, 0, 1, 6, 30, 56):
        origin = ORIGIN + hours * HOUR
        issue_published(dusty_database, "hourly", origin=origin)
        review_alerts(dusty_database, settings, ["德州"], origin, origin, notify=True)
        deliver_alerts(dusty_database, settings, origin)

    assert load_episode_changes(dusty_database, "dust") == [["opened", "closed"]]
    finding = load_episodes(dusty_database, "dust")[0].events[0].finding
    assert finding.colour is None
    assert ORIGIN < finding.starts_at <= PASSAGE <= finding.ends_at
    opening, closing = get_message_texts(robot)
    assert opening.startswith("Dezhou: dust alert")
    assert "Likely arrival: 4 Mar" in opening
    assert "Baoding" in opening
    assert closing.startswith("Dezhou: dust alert closed")
    assert "Observed PM10 reached" in closing
    title, body = format_alert_text("德州", "opened", finding, "zh")
    assert title == "【德州】沙尘提醒"
    assert "保定" in body


@pytest.mark.parametrize("alerts", [{"dust": False}, {"rules": [{"cities": ["德州"], "thresholds": [], "ladder": []}]}])
def test_dust_alerts_can_be_silenced(dusty_database, alerts):
    issue_published(dusty_database, "hourly")

    assert review_alerts(dusty_database, Settings(alerts=alerts), ["德州"], ORIGIN, ORIGIN, notify=False) == []


def test_training_stores_the_dust_model_with_the_blend(dusty_database, monkeypatch):
    register_fake_models(monkeypatch)
    now = START + 7 * DAY

    run_training(dusty_database, Settings(), [], now, now)

    with dusty_database.read() as connection:
        _, blend = load_ensemble(connection, Settings().models, [], [], now, "daily")
    assert blend.dust.event_day_count == 1
    assert blend.dust.correction.output_weights.any()
