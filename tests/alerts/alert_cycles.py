"""Run the alert cycle on synthetic forecasts, and read the resulting episodes and messages."""

from airq_core.alerts.delivery import deliver_alerts
from airq_core.alerts.tracking import review_alerts
from airq_core.clock import HOUR
from airq_core.store.alerts import list_episodes
from tests.alerts.synthetic_forecasts import ORIGIN, make_daily_forecast, store_forecast

RUN_INTERVAL = 12 * HOUR


def run_alert_cycles(database, settings, peaks, start=ORIGIN, notify=True, fresh_data=True):
    """For each of `peaks`, 12 hours apart, store a forecast with that AQI tomorrow, review it and deliver alerts."""
    for index, peak in enumerate(peaks):
        origin = start + index * RUN_INTERVAL
        store_forecast(database, make_daily_forecast(40, peak, origin=origin), fresh_data=fresh_data)
        review_alerts(database, settings, ["淄博"], origin, origin, notify=notify)
        deliver_alerts(database, settings, origin)


def load_episodes(database, variable="aqi"):
    with database.read() as connection:
        return [episode for episode in list_episodes(connection)[::-1] if episode.finding.variable == variable]


def load_episode_changes(database, variable="aqi"):
    return [[event.change for event in episode.events] for episode in load_episodes(database, variable)]


def get_message_titles(robot):
    return [text.splitlines()[0] for text in get_message_texts(robot)]


def get_message_texts(robot):
    return [message["text"]["content"] for message in robot.received]
