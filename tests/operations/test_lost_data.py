"""The labels, alerts, status and AQI of a place that loses some pollutants, or does not monitor them."""

from datetime import datetime

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from airq_app.web.context import AppContext
from airq_app.web.readings import load_latest_readings
from airq_core.alerts.tracking import review_alerts
from airq_core.alerts.wording import format_alert_text, format_lost_data_text
from airq_core.aqi.index import compute_aqi
from airq_core.clock import DAY, HOUR
from airq_core.domain.forecast import AQI_INDEX
from airq_core.domain.variables import RESOLUTIONS
from airq_core.export.observations import iter_observation_tables
from airq_core.forecasting.issuing import issue_forecasts
from airq_core.history import History
from airq_core.history.observed_values import build_observed_forecast
from airq_core.operations.health import check_health
from airq_core.settings.root import Settings
from airq_core.store.forecasts import save_forecast
from airq_core.store.history import load_history
from airq_core.store.issues import find_issues
from airq_core.tabular.schemas import to_beijing_times
from airq_core.verification.live_scores import load_monthly_sums, score_issues
from tests.alerts.alert_cycles import load_episode_changes, load_episodes
from tests.alerts.synthetic_forecasts import make_daily_forecast
from tests.support.fake_models import store_observations

NOW = datetime(2023, 12, 27, 17)
CITY = "淄博"
# PM2.5 leads, with a sub-index of 15 / 35 * 50 = 21.4. The values are too low to be flagged as stuck.
CLEAN_VALUES = {"pm25": 15.0, "pm10": 10.0, "so2": 5.0, "no2": 10.0, "co": 0.3, "o3": 20.0}
CLEAN_AQI = 22
NEVER = 999 * DAY


def make_clean_hours(city=CITY, end=NOW, days=70, **missing_durations):
    """Return `days` of clean hours up to `end`. Each pollutant keyword gives how long it has been missing by then."""
    times = pd.date_range(end - days * DAY, end, freq="h")
    table = pd.DataFrame(CLEAN_VALUES | {"city": city, "resolution": "hourly", "observed_at": times, "source": "cnemc"})
    for pollutant, duration in missing_durations.items():
        table.loc[times > end - duration, pollutant] = np.nan
    return table


def run_forecast_cycle(database, now=NOW, city=CITY, **setting_overrides):
    """Issue both forecasts and review alerts. Return the set of their labels about data, and the status's problems."""
    settings = Settings(cities=[city], **setting_overrides)
    labels = [
        issue_forecasts(database, settings, [city], resolution, now, now).fallbacks[city] for resolution in RESOLUTIONS
    ]
    review_alerts(database, settings, [city], now, now, notify=True)
    problems = [problem for problem in check_health(database, settings, now).problems if "fallback" not in problem]
    return {label.partition("no model ran.")[2].strip() for label in labels}, problems


def get_lost_data_title(database):
    return format_alert_text(CITY, "opened", load_episodes(database, "lost-data")[0].finding, "en")[0]


@pytest.mark.parametrize("duration", [4 * HOUR, 3 * DAY, 8 * DAY, 65 * DAY])
def test_lost_particles_are_named_in_the_label_the_alert_and_the_status(any_database, duration):
    store_observations(any_database, make_clean_hours(pm25=duration, pm10=duration))

    labels, problems = run_forecast_cycle(any_database)

    sentence = f"Lost data: no PM2.5, PM10 since {NOW - duration:%Y-%m-%d %H:%M}."
    assert labels == {sentence}
    assert problems == [f"{CITY}: {sentence}"]
    assert get_lost_data_title(any_database) == "Zibo: PM2.5, PM10 data lost"
    assert load_episodes(any_database, "lost-data")[0].finding.starts_at == NOW - duration


@pytest.mark.parametrize(("duration", "lost_after_hours"), [(3, 3), (6, 6)])
def test_gap_within_lost_after_hours_is_not_reported(database, duration, lost_after_hours):
    store_observations(database, make_clean_hours(days=3, pm25=duration * HOUR))

    assert run_forecast_cycle(database, alerts={"lost_after_hours": lost_after_hours}) == ({""}, [])
    assert load_episode_changes(database, "lost-data") == []


def test_stuck_sensor_counts_as_lost_data(database):
    table = make_clean_hours(days=3)
    table.loc[table["observed_at"] > NOW - DAY, "pm10"] = 88
    store_observations(database, table)

    assert run_forecast_cycle(database)[0] == {"Lost data: no PM10 since 2023-12-27 04:00."}
    assert get_lost_data_title(database) == "Zibo: PM10 data lost"


def test_missing_pm10_is_a_loss_only_for_a_listed_city(database):
    store_observations(database, pd.concat([make_clean_hours(city, days=3, pm10=NEVER) for city in (CITY, "工业园")]))

    assert run_forecast_cycle(database)[0] == {"Lost data: PM10 never came."}
    assert run_forecast_cycle(database, city="工业园") == ({""}, [])


def test_daily_data_loses_a_pollutant_after_two_days(database):
    table = make_clean_hours(days=9, end=datetime(2023, 12, 26), o3=2 * DAY).iloc[::24].assign(resolution="daily")
    store_observations(database, table)

    label = issue_forecasts(database, Settings(), [CITY], "daily", NOW, NOW).fallbacks[CITY]

    assert label.endswith("ran. Lost data: no O3 since 2023-12-25 00:00.")
    assert check_health(database, Settings(), NOW - 17 * HOUR, [CITY]).cities[0].lost_pollutants == []
    assert check_health(database, Settings(), NOW, [CITY]).cities[0].lost_pollutants == ["o3"]


def test_pollution_alert_stays_open_while_particles_are_lost(database):
    store_observations(database, make_clean_hours(days=5, pm25=3 * DAY))
    store_observations(database, make_clean_hours(days=2, end=NOW + 2 * DAY + HOUR))

    def publish_and_review(origin, peak):
        with database.write() as connection:
            save_forecast(connection, "published", make_daily_forecast(40, peak, origin=origin), origin)
        review_alerts(database, Settings(), [CITY], origin, origin, notify=True)

    for step in range(7):
        publish_and_review(NOW - 3 * DAY + step * 12 * HOUR, 40 if step else 160)
    assert load_episode_changes(database) == load_episode_changes(database, "lost-data") == [["opened"]]

    for step in range(1, 5):
        publish_and_review(NOW + step * 12 * HOUR, 40)
    assert load_episode_changes(database) == load_episode_changes(database, "lost-data") == [["opened", "closed"]]


def test_loss_of_more_pollutants_raises_the_alert(database):
    store_observations(database, make_clean_hours(days=5, so2=2 * DAY, pm25=12 * HOUR))

    for now in (NOW - DAY, NOW, NOW + 5 * HOUR):
        labels, _ = run_forecast_cycle(database, now)

    findings = [event.finding for event in load_episodes(database, "lost-data")[0].events]
    assert load_episode_changes(database, "lost-data") == [["opened", "raised", "raised"]]
    assert [finding.lost for finding in findings] == ["so2", "pm25 so2", ""]
    assert all(word in label for label in labels for word in ("Old data", "no PM2.5 since", "no SO2 since"))
    text = format_lost_data_text(dict(zip(["北京", "天津", CITY], findings, strict=True)), "opened", "en")
    assert text[0] == "3 cities: data lost"
    assert text[1].splitlines()[0] == "Beijing (SO2), Tianjin (PM2.5, SO2), Zibo"


@pytest.mark.parametrize(("duration", "monitored"), [(NEVER, False), (40 * DAY, False), (20 * DAY, True)])
def test_unmonitored_so2_and_co_are_not_lost_and_do_not_blank_the_aqi(any_database, duration, monitored):
    table = make_clean_hours(so2=duration, co=duration)
    store_observations(any_database, table)
    run_forecast_cycle(any_database, NOW - 2 * DAY)

    labels, problems = run_forecast_cycle(any_database)
    score_issues(any_database, NOW)

    assert [labels != {""}, bool(problems), bool(load_episodes(any_database, "lost-data"))] == [monitored] * 3
    reading = load_readings(any_database)[CITY]
    assert reading.missing == ("so2 co" if monitored else "")
    aqi_values = [reading.aqi, compute_aqi(table, "hourly")["aqi"].iloc[-1]]
    month = datetime(2023, 12, 1)
    with any_database.read() as connection:
        history = load_history(connection, NOW, 2)
        for resolution in RESOLUTIONS:
            issue = find_issues(connection, CITY, resolution, "published")[0]
            assert issue.forecast.value[0, 0, 0, AQI_INDEX] == CLEAN_AQI
            exported = next(iter_observation_tables(connection, CITY, [resolution], NOW, NOW - 2 * DAY))
            aqi_values.append(exported["aqi"].iloc[-1])
            aqi_values.append(history.get_panel(resolution).table(CITY)["aqi"].iloc[-1])
            origins = to_beijing_times([NOW - DAY])
            observed = build_observed_forecast(history, [CITY], origins, resolution).value[0, 0, 0]
            aqi_values.append(observed[AQI_INDEX])
            sums = load_monthly_sums(connection, CITY, resolution, month, month)[month, "published"]
            assert (sums.compute_scores("aqi").n > 0) == (not monitored)
            assert sums.compute_scores("so2").n == 0
            assert np.isnan(observed[2])
    assert [None if pd.isna(aqi) else aqi for aqi in aqi_values] == [None if monitored else CLEAN_AQI] * len(aqi_values)


def load_readings(database):
    with database.read() as connection:
        return load_latest_readings(connection, AppContext(Settings(), database, lambda: NOW))


@given(st.sets(st.integers(0, 99), max_size=4))
def test_day_without_so2_has_an_aqi_unless_the_previous_30_days_had_so2(so2_days):
    days = pd.DataFrame(
        CLEAN_VALUES | {"city": CITY, "resolution": "daily", "observed_at": pd.date_range(NOW.date(), periods=100)}
    )
    days["so2"] = [5 if day in so2_days else np.nan for day in range(100)]
    expected = [day in so2_days or so2_days.isdisjoint(range(day - 30, day)) for day in range(100)]
    neighbour = days.assign(city="北京", so2=5)

    assert History.from_tables(days).daily.table(CITY)["aqi"].notna().tolist() == expected
    assert compute_aqi(pd.concat([neighbour, days]), "daily")["aqi"].notna().tolist()[100:] == expected


@pytest.mark.parametrize(("cities", "is_reported"), [(["all"], False), (["all", "Beijing"], True)])
def test_long_stopped_city_is_reported_only_if_named_explicitly(database, cities, is_reported):
    store_observations(
        database, pd.concat([make_clean_hours(days=2), make_clean_hours("北京", NOW - 60 * DAY, days=2)])
    )
    settings = Settings(cities=cities)

    review_alerts(database, settings, [CITY, "北京"], NOW, NOW, notify=True)

    assert any("北京" in problem for problem in check_health(database, settings, NOW).problems) == is_reported
    assert [episode.city for episode in load_episodes(database, "lost-data")] == (["北京"] if is_reported else [])


def test_outage_of_every_city_is_reported_however_long_it_lasts(database):
    store_observations(database, pd.concat([make_clean_hours(days=2), make_clean_hours("北京", days=2)]))

    problems = check_health(database, Settings(cities=["all"]), NOW + 90 * DAY).problems

    assert {f"{city}: the data is 90 days old." for city in (CITY, "北京")} <= set(problems)


def test_future_observation_is_not_the_newest(any_database):
    store_observations(
        any_database,
        pd.concat([make_clean_hours(end=NOW - 9 * HOUR, days=2), make_clean_hours(end=NOW + 3 * DAY, days=1)]),
    )

    assert f"{CITY}: the data is 9 h old." in check_health(any_database, Settings(), NOW, [CITY]).problems
