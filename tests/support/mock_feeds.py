"""Serve synthetic observations to a test's installation through the mock feed server."""

import json
from contextlib import contextmanager
from datetime import datetime

import pandas as pd
from sqlalchemy import select

from airq_app.demo.mock_feed_server import MockFeedServer
from airq_core.clock import DAY, HOUR
from airq_core.history import History
from airq_core.store.bulk import from_unix_seconds
from airq_core.store.schema.base import cities
from airq_core.store.schema.observations import observations
from tests.support.synthetic_air import CITIES, make_hourly_observations

NOW = datetime(2023, 2, 10, 14, 30)


class ShortRetentionFeedServer(MockFeedServer):
    """Serve only the newest hours of station data. Otherwise a first run would fetch and store all 24, one by one."""

    station_retention_hours = 3

    def _build_station_rows(self, hours):
        retained_hours = [hour for hour in hours if self.now - hour < self.station_retention_hours * HOUR]
        return super()._build_station_rows(retained_hours)


@contextmanager
def serve_mock_feeds(monkeypatch, now=NOW, city_names=CITIES):
    """Yield a mock feed server with data from 40 days before `now` to 5 days after, and point the settings at it."""
    start = now.replace(hour=1, minute=0, second=0) - 40 * DAY
    hours = History.from_tables(make_hourly_observations(46, city_names, start)).hourly
    with ShortRetentionFeedServer(hours, now) as feeds:
        for name, value in feeds.environment_variables.items():
            monkeypatch.setenv(name, value)
        yield feeds


def make_response_editor(feeds, edit_rows):
    """Return an `inject_fault` callback that passes the JSON rows of each response of `feeds` through `edit_rows`."""

    def edit_response(request):
        _, body = feeds.handle_request(request)
        return 200, json.dumps(edit_rows(json.loads(body))).encode()

    return edit_response


def read_stored_rows(database, city="北京", resolution="hourly", table=observations):
    """Read the rows of `table` for `city` and `resolution`, indexed and sorted by observation time."""
    query = select(table).join(cities, cities.c.id == table.c.city_id)
    with database.read() as connection:
        rows = pd.read_sql(query.where(cities.c.name == city, table.c.resolution == resolution), connection)
    return rows.set_index(pd.DatetimeIndex(from_unix_seconds(rows.pop("observed_at")))).sort_index()
