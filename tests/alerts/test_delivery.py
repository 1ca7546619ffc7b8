"""Queueing, digests, retries and expiry of alert messages."""

from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta
from functools import partial

import pytest

from airq_core.alerts import channels, delivery
from airq_core.alerts.delivery import deliver_alerts
from airq_core.alerts.digest import compose_digest
from airq_core.alerts.robots import WeCom
from airq_core.alerts.tracking import review_alerts
from airq_core.alerts.wording import build_alert_notice
from airq_core.clock import DAY, HOUR
from airq_core.domain.episode import Finding, Severity
from airq_core.domain.places import list_cities
from airq_core.operations.health import check_health
from airq_core.settings.root import Settings
from airq_core.store.watched_places import load_gazetteer
from tests.alerts.alert_cycles import (
    RUN_INTERVAL,
    get_message_texts,
    get_message_titles,
    load_episodes,
    run_alert_cycles,
)
from tests.alerts.synthetic_forecasts import ORIGIN, make_daily_forecast, store_forecast


def test_transient_failure_is_retried(database, settings, robot):
    robot.replies = ['{"errcode": 45009}']

    run_alert_cycles(database, settings, [120])

    (message,) = load_episodes(database)[0].events[0].messages
    assert (message.state, message.attempts) == ("sent", 2)


def test_expired_message_is_not_sent_and_counts_as_undelivered(database, settings, robot):
    robot.replies = ["down"] * 2
    run_alert_cycles(database, settings, [120])

    assert deliver_alerts(database, settings, ORIGIN + 4 * HOUR) == 0
    assert [message.state for message in load_episodes(database)[0].events[0].messages] == ["expired"]
    assert check_health(database, settings, ORIGIN + 4 * HOUR).undelivered_alerts == 1


def test_recovered_channel_receives_the_current_finding(database, settings, robot):
    robot.replies = ['{"errcode": 93000}']

    run_alert_cycles(database, settings, [120, 133, 135])

    assert len(robot.received) == 2
    assert "peak: 133" in robot.received[1]["text"]["content"]
    assert check_health(database, settings, ORIGIN + DAY).undelivered_alerts == 0


def test_concurrent_runs_send_each_message_once(any_database, settings, robot):
    cities = ["淄博", "济南", "北京", "天津"]
    for city in cities:
        store_forecast(any_database, make_daily_forecast(120, city=city))

    def review_and_deliver(_):
        review_alerts(any_database, settings, cities, ORIGIN, ORIGIN, notify=True)
        return deliver_alerts(any_database, settings, ORIGIN)

    with ThreadPoolExecutor(3) as pool:
        assert sum(pool.map(review_and_deliver, range(3))) == len(robot.received) == 1
    assert all(name in get_message_texts(robot)[0] for name in ("Zibo", "Jinan", "Beijing", "Tianjin"))


def test_messages_respect_the_minimum_interval(database, settings, robot, monkeypatch):
    monkeypatch.setattr(WeCom, "min_interval_seconds", 60)
    run_alert_cycles(database, settings, [120])
    store_forecast(database, make_daily_forecast(120, city="济南"))
    review_alerts(database, settings, ["济南"], ORIGIN, ORIGIN, notify=True)

    assert [deliver_alerts(database, settings, ORIGIN + timedelta(seconds=seconds)) for seconds in (20, 70)] == [0, 1]


def test_feed_outage_of_many_cities_sends_one_message(database, robot):
    settings = Settings(alerts={"channels": {"engineer": {"url": robot.urls["wecom"], "language": "en"}}})
    cities = [city.name for city in list_cities()[:330]]

    for origin in (ORIGIN, ORIGIN + 4 * HOUR):
        review_alerts(database, settings, cities, origin, origin, notify=True)
        deliver_alerts(database, settings, origin)

    assert get_message_titles(robot) == ["330 cities: data lost"]
    assert check_health(database, settings, ORIGIN, cities[:1]).undelivered_alerts == 0


def test_failing_channel_is_deferred_after_its_retries(database, settings, robot):
    robot.replies = ["down"] * 99
    cities = [city.name for city in list_cities()[:12]]
    for city in cities:
        store_forecast(database, make_daily_forecast(120, city=city))
    review_alerts(database, settings, cities, ORIGIN, ORIGIN, notify=True)

    assert deliver_alerts(database, settings, ORIGIN) == 0
    assert len(robot.received) == len(delivery.RETRY_DELAYS)


def test_renamed_channel_receives_the_open_episode_and_the_old_message_expires(database, settings, robot):
    run_alert_cycles(database, settings, [120])
    robot.replies = ["down"] * 2
    run_alert_cycles(database, settings, [160], start=ORIGIN + RUN_INTERVAL)
    renamed = Settings(alerts={"channels": {"shift": settings.alerts.channels["duty"]}})

    run_alert_cycles(database, renamed, [160], start=ORIGIN + 2 * RUN_INTERVAL)

    messages = load_episodes(database)[0].last_event.messages
    assert [(message.channel, message.state) for message in messages] == [("duty", "expired"), ("shift", "sent")]
    assert get_message_titles(robot)[-1] == "Zibo: air-quality alert"


def test_lost_data_topic_reports_outage_and_recovery(database, robot):
    settings = Settings(alerts={"channels": {"engineer": {"url": robot.urls["wecom"], "topics": ["lost-data"]}}})

    for index, fresh_data in enumerate([True, False, False, True, True]):
        run_alert_cycles(database, settings, [160], start=ORIGIN + index * RUN_INTERVAL, fresh_data=fresh_data)

    assert get_message_titles(robot) == ["【淄博】监测数据中断", "【淄博】监测数据已恢复"]
    assert "最新观测为 12月20日7时" in get_message_texts(robot)[0]


def send_digests(database, robot, cities, language):
    """Alert all `cities` at various levels, check that every message is sent within the limit, and return the texts."""
    settings = Settings(alerts={"channels": {"duty": {"url": robot.urls["wecom"], "language": language}}})
    aqi_patterns = [(120,), (160,), (260,), (260, 260)]
    for index, city in enumerate(cities):
        store_forecast(database, make_daily_forecast(*aqi_patterns[index % 4], city=city))
    review_alerts(database, settings, cities, ORIGIN, ORIGIN, notify=True)
    deliver_alerts(database, settings, ORIGIN)
    assert max(len(text.encode()) for text in get_message_texts(robot)) <= 2048
    assert {message.state for episode in load_episodes(database) for message in episode.last_event.messages} == {"sent"}
    return get_message_texts(robot)


def test_province_digest_lists_every_probability_with_the_worst_city_first(database, robot):
    cities = load_gazetteer(database, Settings()).resolve_names(["山东"])

    (text,) = send_digests(database, robot, cities, "zh")

    lines = text.splitlines()
    assert sorted(line.split()[1] for line in lines if "%" in line) == sorted(cities)
    assert "橙色" in lines[1]
    assert "非官方" in lines[-1]


def test_digest_orders_by_peak_and_states_origin_and_easing():
    make_finding = partial(Finding, resolution="daily", variable="aqi", origin=ORIGIN, threshold=100)
    peaks = {"济南": 110, "青岛": 140, "烟台": 120}
    notices = [build_alert_notice(city, "opened", make_finding(peak=peak), "en") for city, peak in peaks.items()]
    notices.append(build_alert_notice("淄博", "eased", make_finding(earlier=Severity(200, 0)), "en"))

    lines = compose_digest(dict(enumerate(notices)), "en", lambda text: True)[1].splitlines()

    assert [line.split()[1] for line in lines[1:4]] == ["Qingdao", "Yantai", "Jinan"]
    assert lines[4] == "Eased: daily AQI over 200 → daily AQI over 100"
    assert lines[-1].startswith("Forecast from 20 Dec 08:00, Beijing time. Unofficial")


def test_oversized_digest_is_shortened_and_split_without_losing_a_city(database, robot, monkeypatch):
    monkeypatch.setattr(WeCom, "body_maxlen", 430)
    cities = [city.name for city in list_cities()[:40]]

    texts = send_digests(database, robot, cities, "zh")

    assert len(texts) == 2
    assert [city for city in cities if "".join(texts).count(city) != 1] == []


def test_permanently_rejected_message_is_resent_by_the_next_run(database, settings, robot):
    robot.replies = ['{"errcode": 93000}']

    for _ in range(3):
        run_alert_cycles(database, settings, [160])

    (message,) = load_episodes(database)[0].last_event.messages
    assert (message.state, len(robot.received)) == ("sent", 2)


@pytest.mark.parametrize("service", ["wecom", "webhook"])
def test_slow_response_does_not_duplicate_the_message(database, robot, service, monkeypatch):
    monkeypatch.setattr("apprise.URLBase.socket_read_timeout", 0.1)
    robot.delay = 0.5

    run_alert_cycles(database, Settings(alerts={"channels": {"duty": {"url": robot.urls[service]}}}), [160])

    assert (load_episodes(database)[0].last_event.messages[0].state, len(robot.received)) == ("sent", 1)


def test_timed_out_message_is_repeated_once_and_the_closing_follows(database, settings, robot, monkeypatch):
    monkeypatch.setattr(channels, "READ_TIMEOUT_SECONDS", 0.2)
    monkeypatch.setattr(WeCom, "socket_read_timeout", 0.2)
    robot.delay = 1
    run_alert_cycles(database, settings, [160, 160, 40, 40])
    assert check_health(database, settings, ORIGIN).undelivered_alerts == 1

    robot.delay = 0
    monkeypatch.setattr(channels, "READ_TIMEOUT_SECONDS", 30)
    run_alert_cycles(database, settings, [40], start=ORIGIN + 4 * RUN_INTERVAL)

    assert [title.split()[-1] for title in get_message_titles(robot)] == ["alert", "alert", "closed"]


@pytest.mark.parametrize(("peak", "expected_last_word"), [(40, "closed"), (160, "alert")])
def test_closing_is_redelivered_unless_a_new_episode_has_opened(
    any_database, settings, robot, peak, expected_last_word
):
    run_alert_cycles(any_database, settings, [160, 40, 40])
    robot.replies = ["down"] * 2
    run_alert_cycles(any_database, settings, [40], start=ORIGIN + 3 * RUN_INTERVAL)
    robot.received.clear()

    run_alert_cycles(any_database, settings, [peak, peak], start=ORIGIN + 3 * RUN_INTERVAL + 4 * HOUR)

    assert [title.split()[-1] for title in get_message_titles(robot)] == [expected_last_word]
