"""The life cycle of an alert episode: opening, raising, easing, closing and replays."""

import pytest

from airq_core.alerts.delivery import deliver_alerts
from airq_core.alerts.tracking import review_alerts
from airq_core.clock import DAY, HOUR
from airq_core.forecasting.exceedance import compute_exceedance_probabilities
from airq_core.settings.root import Settings
from airq_core.store.alerts import acknowledge_episode
from tests.alerts.alert_cycles import (
    RUN_INTERVAL,
    get_message_texts,
    get_message_titles,
    load_episode_changes,
    load_episodes,
    run_alert_cycles,
)
from tests.alerts.synthetic_forecasts import ORIGIN, make_daily_forecast, store_forecast


def test_episode_sends_one_message_per_change_and_none_when_repeated(any_database, settings, robot):
    for _ in range(2):
        run_alert_cycles(any_database, settings, [40, 120, 125, 160, 210, 205, 120, 120, 120, 40, 40, 40, 40])

    assert load_episode_changes(any_database) == [["opened", "raised", "raised", "eased", "closed"]]
    last_words = [title.split()[-1] for title in get_message_titles(robot)]
    assert last_words == ["alert", "raised", "raised", "eased", "closed"]
    finding = load_episodes(any_database)[0].finding
    assert (finding.peak, finding.colour) == (210, "yellow")


def test_forecast_near_the_threshold_does_not_oscillate(database, settings):
    run_alert_cycles(database, settings, [101, 99, 95, 90, 99, 102, 40, 101, 40, 40, 104])

    assert load_episode_changes(database) == [["opened"]]


def test_eased_episode_can_be_raised_again(database, settings):
    run_alert_cycles(database, settings, [210, 110, 110, 110, 210])

    assert load_episode_changes(database) == [["opened", "eased", "raised"]]


def test_lost_data_opens_a_separate_episode_and_blocks_closing(database, settings, robot):
    run_alert_cycles(database, settings, [160])
    run_alert_cycles(database, settings, [40] * 5, start=ORIGIN + RUN_INTERVAL, fresh_data=False)

    assert load_episode_changes(database) == load_episode_changes(database, "lost-data") == [["opened"]]
    assert len(robot.received) == 1  # the channel does not subscribe to lost data

    run_alert_cycles(database, settings, [40] * 3, start=ORIGIN + 6 * RUN_INTERVAL)
    assert load_episode_changes(database) == load_episode_changes(database, "lost-data") == [["opened", "closed"]]


def test_raising_an_alert_clears_its_acknowledgement(database, settings):
    run_alert_cycles(database, settings, [120])
    with database.write() as connection:
        for person in ("day shift", "night shift"):
            acknowledge_episode(connection, load_episodes(database)[0].id, person, ORIGIN)
    assert load_episodes(database)[0].acknowledged_by == "day shift"

    run_alert_cycles(database, settings, [160], start=ORIGIN + RUN_INTERVAL)

    assert load_episodes(database)[0].state == "open"
    assert load_episode_changes(database) == [["opened", "acknowledged", "raised"]]


def test_replay_sends_nothing_and_does_not_suppress_live_alerts(database, settings, robot):
    run_alert_cycles(database, settings, [210], notify=False)
    assert robot.received == []

    run_alert_cycles(database, settings, [120], start=ORIGIN + 400 * DAY)

    assert load_episode_changes(database) == [["opened", "closed"], ["opened"]]
    assert len(robot.received) == 1


def test_stale_forecast_opens_no_episode(database, settings):
    store_forecast(database, make_daily_forecast(300))

    review_alerts(database, settings, ["淄博"], ORIGIN + 2 * DAY, ORIGIN + 2 * DAY, notify=True)

    assert load_episode_changes(database) == []


def test_city_rule_overrides_the_general_rule(database):
    settings = Settings(alerts={"rules": [{"cities": ["Zibo"], "thresholds": [130]}]})
    for city in ("淄博", "济南"):
        store_forecast(database, make_daily_forecast(120, city=city))

    assert review_alerts(database, settings, ["淄博", "济南"], ORIGIN, ORIGIN, notify=False) == [("济南", "opened")]


def test_message_severity_matches_the_episode(database, settings, robot):
    for index, days in enumerate([(160, 160, 160), (40, 210), (40, 140), (40, 140), (40, 140)]):
        origin = ORIGIN + index * RUN_INTERVAL
        store_forecast(database, make_daily_forecast(*days, origin=origin))
        review_alerts(database, settings, ["淄博"], origin, origin, notify=True)
        deliver_alerts(database, settings, origin)
        (episode,) = load_episodes(database)
        assert (episode.finding.severity, episode.finding.origin) == (episode.severity, origin)

    _, raised, eased = get_message_texts(robot)
    assert "daily AQI over 150 (orange) → daily AQI over 200 (orange)" in raised
    assert "yellow" not in raised
    assert "daily AQI over 200 (orange) → daily AQI over 150." in eased


def test_closing_message_states_the_ended_level_and_the_new_peak(database, settings, robot):
    run_alert_cycles(database, settings, [160, 60, 60, 60])

    assert "alert for daily AQI over 150 is over" in get_message_texts(robot)[1]
    assert "peak: 60 (Good), 22 Dec" in get_message_texts(robot)[1]


def test_earlier_replay_is_recorded_without_changing_the_live_episode(any_database, settings, robot):
    run_alert_cycles(any_database, settings, [120])
    (live_episode,) = load_episodes(any_database)

    for _ in range(2):
        run_alert_cycles(
            any_database, settings, [120, 160, 160, 120, 40, 40, 40, 210], start=ORIGIN - 280 * DAY, notify=False
        )

    current_episode, *replayed_episodes = load_episodes(any_database)
    assert (current_episode, len(robot.received)) == (live_episode, 1)
    assert [(episode.state, episode.finding.threshold) for episode in replayed_episodes] == [
        ("closed", 150),
        ("closed", 200),
    ]
    assert load_episode_changes(any_database)[1:] == [["opened", "raised"], ["opened"]]


def test_replay_is_idempotent(database, settings):
    for _ in range(2):
        run_alert_cycles(database, settings, [120, 160, 40, 40, 40, 40, 210, 210, 40], notify=False)

    assert load_episode_changes(database) == [["opened", "raised", "closed"], ["opened"]]


def test_replay_cannot_close_an_announced_episode(database, settings, robot):
    run_alert_cycles(database, settings, [160])

    run_alert_cycles(database, settings, [40] * 4, start=ORIGIN + RUN_INTERVAL, notify=False)

    assert load_episode_changes(database) == [["opened"]]


def test_removing_a_rule_closes_its_episode_without_a_message(database, settings, robot):
    forecast = make_daily_forecast(40)
    forecast.value[..., 0] = 30
    store_forecast(database, forecast)
    settings_with_rule = Settings(alerts=dict(settings.alerts) | {"rules": [{"variable": "pm25", "thresholds": [25]}]})

    for current_settings in (settings_with_rule, settings):
        review_alerts(database, current_settings, ["淄博"], ORIGIN, ORIGIN, notify=True)

    assert load_episode_changes(database, "pm25") == [["opened", "closed"]]
    assert deliver_alerts(database, settings, ORIGIN) == 0


@pytest.mark.parametrize(
    ("watched_cities", "hours", "expected_state"),
    [(["济南"], 25, "closed"), (["济南"], 2, "open"), (["济南", "Zibo"], 25, "open"), (["济南", "Ziboo"], 25, "open")],
)
def test_episode_closes_one_day_after_its_city_is_unwatched(database, settings, watched_cities, hours, expected_state):
    run_alert_cycles(database, settings, [160])
    later = ORIGIN + hours * HOUR

    review_alerts(database, Settings(cities=watched_cities), ["济南"], later, later, notify=True)

    assert load_episodes(database)[0].state == expected_state


def test_misspelt_city_does_not_block_other_alerts(database, robot):
    channels = {name: {"url": robot.urls["wecom"], "cities": [name]} for name in ("Zibo", "Jinann")}
    settings = Settings(alerts={"rules": [{"cities": ["Beijng"]}], "channels": channels})
    store_forecast(database, make_daily_forecast(160))

    review_alerts(database, settings, ["淄博"], ORIGIN, ORIGIN, notify=True)

    assert deliver_alerts(database, settings, ORIGIN) == 1


def test_forecast_command_shows_the_current_finding(airq, database, settings):
    run_alert_cycles(database, settings, [160, 140, 140, 140, 140, 140, 140])

    alert = airq("forecast", "淄博").output.partition("## Zibo")[2]

    assert "The alert stays at daily AQI over 150" in alert
    assert "peak: 140 (Lightly polluted), 24 Dec" in alert
    assert "Out of date" in alert


def test_period_includes_today_if_more_probable_than_a_fired_day(database, settings, robot):
    forecast = make_daily_forecast(190, 140)
    forecast.exceedance[0, 0, :2, 2] = [0.39, 0.16]
    forecast.alerts[0, 0, :2, 2] = [0, 1]
    store_forecast(database, forecast)

    review_alerts(database, settings, ["淄博"], ORIGIN, ORIGIN, notify=True)
    deliver_alerts(database, settings, ORIGIN)

    assert "daily AQI may pass 200. The chance is up to 39%." in get_message_texts(robot)[0]
    assert [(start.day, end.day) for start, end in load_episodes(database)[0].finding.spans] == [(20, 21)]


def test_episode_eases_only_to_the_maximum_of_its_quiet_period(database, settings, robot):
    run_alert_cycles(database, settings, [260, 120, 120, 40, 40])
    assert load_episode_changes(database) == [["opened", "eased"]]
    assert "→ daily AQI over 100." in get_message_texts(robot)[1]

    run_alert_cycles(database, settings, [40], start=ORIGIN + 5 * RUN_INTERVAL)
    assert load_episode_changes(database) == [["opened", "eased", "closed"]]


def test_colour_eases_independently_of_the_threshold(database, settings):
    for index, days in enumerate([(260, 260), (260,), (260,), (120,)]):
        origin = ORIGIN + index * RUN_INTERVAL
        store_forecast(database, make_daily_forecast(*days, origin=origin))
        review_alerts(database, settings, ["淄博"], origin, origin, notify=True)

    finding = load_episodes(database)[0].finding
    assert (finding.threshold, finding.colour) == (200, "yellow")


def test_episode_does_not_ease_below_the_observed_level(database, settings):
    run_alert_cycles(database, settings, [160, 40, 40])
    origin = ORIGIN + 3 * RUN_INTERVAL
    store_forecast(database, make_daily_forecast(40, origin=origin), pm25=130)
    review_alerts(database, settings, ["淄博"], origin, origin, notify=True)
    assert load_episode_changes(database) == [["opened"]]

    run_alert_cycles(database, settings, [40], start=origin + RUN_INTERVAL)
    assert load_episode_changes(database) == [["opened", "closed"]]


def test_closed_episode_shows_its_worst_finding(any_database, settings):
    run_alert_cycles(any_database, settings, [205, 263, 230, 40, 40, 40])

    (episode,) = load_episodes(any_database)
    worst = episode.finding
    assert (episode.state, worst.peak, worst.starts_at.day, worst.ends_at.day) == ("closed", 263, 21, 22)
    assert worst.chance == compute_exceedance_probabilities(make_daily_forecast(263))[0, 0, 0, 2]
