"""The client of the China National Environmental Monitoring Centre's platform, which keeps 24 hours and 14 days."""

from datetime import datetime
from functools import cached_property

import pandas as pd

from airq_core.domain.places import infer_place
from airq_core.domain.variables import Resolution
from airq_core.errors import FeedError
from airq_core.settings.root import Settings
from airq_core.sources.cnemc.parsing import JsonRows, NoDataError, parse_city_name, parse_city_rows, parse_station_rows
from airq_core.sources.http.client import FeedClient, HttpResponse
from airq_core.sources.http.raw_responses import save_raw_response

CITY_PATHS: dict[Resolution, str] = {
    "hourly": "/HourChangesPublish/GetCityRealTimeAqiHistoryByCondition",
    "daily": "/HourChangesPublish/GetCityDayAqiHistoryByCondition",
}
ALL_CITIES_PATH = "/CityData/GetAllCityRealTimeAQIModels"
LATEST_STATIONS_PATH = "/HourChangesPublish/GetAllAQIPublishLive"
PAST_STATIONS_PATH = "/HourChangesPublish/GetAQIHistoryByConditionHis"


class CityNotListedError(NoDataError):
    """CNEMC has no such city."""


class CnemcClient(FeedClient):
    """Fetches tables of observations. Their times come from the response, never from the request.

    Rows without any value are kept, since they withdraw what was published before.
    """

    def __init__(self, settings: Settings, now: datetime) -> None:
        super().__init__("CNEMC", settings.feeds.cnemc_url, settings.feeds)
        self._home = settings.home
        self._now = now

    def fetch_city(self, name: str, resolution: Resolution) -> pd.DataFrame:
        """Fetch CNEMC's published values for the city `name`, for the last 24 hours or 14 days.

        If the built-in code of the city gives no data, the code in CNEMC's own list is tried.

        Raises:
            CityNotListedError: If CNEMC has no such city.
        """
        code = infer_place(name).code or self._city_codes.get(name)
        not_listed_error = CityNotListedError(
            f"{self.service} does not list {name}. Its data can come only from files."
        )
        if code is None:
            raise not_listed_error
        try:
            return self._fetch_city_by_code(name, code, resolution)
        except NoDataError:
            if name not in self._city_codes:
                raise not_listed_error from None
            if self._city_codes[name] == code:
                raise
            return self._fetch_city_by_code(name, self._city_codes[name], resolution)

    def fetch_stations(self, hour: datetime | None = None) -> pd.DataFrame:
        """Fetch every station's values for `hour`, or for the latest hour, in the layout of `parse_station_rows`."""
        if hour is None:
            return parse_station_rows(self._save_and_parse_rows(self.post(LATEST_STATIONS_PATH), "stations"))
        response = self.post(PAST_STATIONS_PATH, form={"date": f"{hour:%Y-%m-%d %H}:00:00"})
        return parse_station_rows(self._save_and_parse_rows(response, f"stations-{hour:%Y%m%d%H}"))

    def _fetch_city_by_code(self, name: str, code: int, resolution: Resolution) -> pd.DataFrame:
        response = self.post(CITY_PATHS[resolution], {"citycode": code})
        return parse_city_rows(self._save_and_parse_rows(response, f"{resolution}-{code}"), name, resolution)

    @cached_property
    def _city_codes(self) -> dict[str, int]:
        """CNEMC's own code for each city name, fetched on first use."""
        rows = self._save_and_parse_rows(self.get(ALL_CITIES_PATH), "cities")
        return {parse_city_name(row): row["CityCode"] for row in rows if isinstance(row.get("CityCode"), int)}

    def _save_and_parse_rows(self, response: HttpResponse, label: str) -> JsonRows:
        """Save the raw `response` under `label`, and return its JSON rows.

        Raise NoDataError if there are none, and FeedError if the request failed or the body is not a list of objects.
        """
        save_raw_response(self._home, f"cnemc-{label}.json", response.body, self._now)
        rows = response.parse_json()
        if not isinstance(rows, list) or not all(isinstance(row, dict) for row in rows):
            raise FeedError(f"{self.service} sent JSON that is not a list of rows. Its format may have changed.")
        if not rows:
            raise NoDataError(f"{self.service} sent an empty list for {label}.")
        return rows
