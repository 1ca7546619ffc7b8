"""Replay Zibo's alert messages for the last two weeks of 2023, and print them with the observed AQI.

Then time the alert review of every city. `--quick` trains no model, so it replays the fallback's messages.
"""

from datetime import datetime
from pathlib import Path
from tempfile import TemporaryDirectory
from zipfile import ZipFile

import pandas as pd

from airq_core import clock
from airq_core.alerts.delivery import deliver_alerts
from airq_core.alerts.tracking import review_alerts
from airq_core.forecasting.issuing import issue_forecasts
from airq_core.settings.root import Settings
from airq_core.sources.imports.importer import import_paths
from airq_core.store.database import Database
from airq_core.store.history import load_history
from airq_core.store.watched_places import load_gazetteer
from airq_core.training.train import run_training
from benchmarks.measure import ARCHIVE_2023, QUICK, measure_fastest_call
from benchmarks.mock_webhook import serve_mock_webhook

CITY = "淄博"
DAYS = pd.date_range("2023-12-18", "2023-12-31").to_pydatetime()
TRAINED_THROUGH = datetime(2023, 12, 18, 2)
MONTHS = ("202312",) if QUICK else ("202310", "202311", "202312")
LANGUAGES = ("zh", "en")


def prepare_database(database, home):
    """Import the archive's files for `MONTHS` into `database`, and, unless the run is quick, train the models."""
    with ZipFile(ARCHIVE_2023) as archive:
        file_names = [name for name in archive.namelist() if any(month in name for month in MONTHS)]
        archive.extractall(home / "files", file_names)
    import_paths(database, home, [home / "files"], clock.now())
    if not QUICK:
        run_training(database, Settings(), [CITY], TRAINED_THROUGH, TRAINED_THROUGH)


def replay_alerts(database, write_line):
    """Forecast and deliver alerts twice on each of `DAYS`, passing the observed AQI and each message to `write_line`.

    Returns:
        The number of messages delivered to each channel. There is one channel for each of `LANGUAGES`.
    """
    with database.read() as connection:
        observed = load_history(connection, DAYS[-1] + clock.DAY, len(DAYS), [CITY]).daily.table(CITY)["aqi"]
    pending_messages = []

    def receive_message(payload):
        pending_messages.append(payload["text"]["content"])
        return True

    message_count = 0
    with serve_mock_webhook(receive_message) as address:
        url = f"http://{address}/cgi-bin/webhook/send?key=replay"
        channels = {language: {"url": url, "language": language} for language in LANGUAGES}
        settings = Settings(alerts={"channels": channels})
        for day in DAYS:
            write_line(f"{day:%d %b}: observed AQI {observed[day]:.0f}")
            for origin in (day.replace(hour=8), day.replace(hour=17)):
                issue_forecasts(database, settings, [CITY], "daily", origin, origin)
                review_alerts(database, settings, [CITY], origin, origin, notify=True)
                message_count += deliver_alerts(database, settings, origin) // len(LANGUAGES)
                for message in pending_messages:
                    write_line(f"    {origin:%H:%M} " + message.replace("\n", "\n" + " " * 10))
                pending_messages.clear()
    return message_count


def report_national_review_time(database):
    """Issue a daily forecast for every city, and print the CPU time of reviewing their alerts."""
    origin = datetime(2023, 12, 27, 17)
    settings = Settings()
    cities = load_gazetteer(database, settings).resolve_names(["all"])
    issue_forecasts(database, settings, cities, "daily", origin, origin)
    cost = measure_fastest_call(
        lambda: review_alerts(database, settings, cities, origin, origin, notify=True), repeats=1 if QUICK else 5
    )
    print(f"Reviewing the alerts of {len(cities)} cities takes {cost.cpu_seconds:.2f} CPU seconds.")


def main():
    with TemporaryDirectory() as home, Database(f"sqlite:///{home}/airq.db") as database:
        prepare_database(database, Path(home))
        message_count = replay_alerts(database, print)
        repeated_count = replay_alerts(database, lambda _: None)
        print(f"\n{message_count} messages to each channel, and {repeated_count} when replayed again.")
        report_national_review_time(database)


if __name__ == "__main__":
    main()
