"""The client of the quotsoft.net archive of CNEMC's city values: one file a day, timestamped 00:00 to 23:00."""

from datetime import datetime

import pandas as pd

from airq_core.clock import DAY
from airq_core.errors import FeedError, UnreadableFileError
from airq_core.settings.root import Settings
from airq_core.sources.files.reader import read_archive_day
from airq_core.sources.http.client import FeedClient
from airq_core.sources.http.raw_responses import save_raw_response

FIRST_ARCHIVE_DAY = datetime(2014, 5, 13)


def format_archive_file_name(day: datetime) -> str:
    return f"china_cities_{day:%Y%m%d}.csv"


class ArchiveClient(FeedClient):
    """Fetches the archive's daily files, and saves a raw copy of each."""

    def __init__(self, settings: Settings, now: datetime) -> None:
        super().__init__("The archive", settings.feeds.archive_url, settings.feeds)
        self._home = settings.home
        self._now = now

    def fetch_day(self, day: datetime) -> pd.DataFrame | None:
        """Fetch every city's hourly observations for `day`, or return None if its file is absent or empty.

        The raw response is saved. Raise FeedError if the request fails, or the file is unreadable or for another day.
        """
        file_name = format_archive_file_name(day)
        response = self.get(f"/{file_name}")
        if response.status == 404:
            return None
        save_raw_response(self._home, file_name, response.body, self._now)
        try:
            table = read_archive_day(response.get_checked_body())
        except UnreadableFileError as error:
            raise FeedError(f"{self.service} sent a {file_name} that cannot be read. {error}") from None
        if not table["observed_at"].between(day, day + DAY, inclusive="left").all():
            raise FeedError(f"{self.service} sent a {file_name} that holds the hours of another day.")
        return table if len(table) else None
