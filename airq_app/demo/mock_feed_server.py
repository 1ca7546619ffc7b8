"""A loopback HTTP server that mocks CNEMC, the archive and Open-Meteo at a chosen time of a recording."""

import json
import re
import threading
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from math import isnan
from typing import Any, Self
from urllib.parse import parse_qsl, urlsplit

import numpy as np
from numpy.typing import NDArray

from airq_app.demo.open_meteo import build_location_response, build_run_metadata
from airq_app.demo.simulated_weather import SimulatedWeather
from airq_core.clock import DAY, HOUR, floor_hour, get_last_complete_day, to_unix
from airq_core.domain.places import Place, infer_place
from airq_core.domain.variables import LABELS, POLLUTANTS, Resolution
from airq_core.history import Panel, aggregate_hourly_panel
from airq_core.settings.weather import SIMULATED_WEATHER_MODEL
from airq_core.sources.cnemc import client
from airq_core.sources.cnemc.parsing import POLLUTANT_FIELDS, JsonRows
from airq_core.sources.open_meteo.products import RUN_PUBLICATION_DELAY

OBSERVATION_PUBLICATION_DELAY = timedelta(minutes=20)
FIRST_SYNTHETIC_CITY_CODE = 900_000  # for places that have no official code
# How far back CNEMC's responses reach.
SERVED_HOURS = 24
SERVED_DAYS = 14

FeedResponse = tuple[int, bytes]  # HTTP status and body
NOT_FOUND: FeedResponse = 404, b"<html>Not found</html>"


@dataclass(frozen=True)
class FeedRequest:
    method: str
    path: str
    parameters: dict[str, str]  # from the query string and the form body


class MockFeedServer:
    """Serve the hourly observations in `hours` as the real feeds would at `now`. Use it as a context manager.

    Attributes:
        now: The simulated time, which callers advance. No later observation is served.
        weather: The source of weather forecasts by position. If it is empty, Open-Meteo's paths return 404.
        stations: The stations among the places of `hours`. Without any, each city has one with the city's values.
        requests: Every request received, in order.
        inject_fault: Called with each request. A response that it returns replaces the normal one.
    """

    def __init__(
        self,
        hours: Panel,
        now: datetime,
        weather: Mapping[Place, SimulatedWeather] | None = None,
        stations: Sequence[Place] = (),
    ) -> None:
        self.now = now
        self.weather = {place.position: source for place, source in (weather or {}).items()}
        self.stations = stations
        cities = [name for name in hours.cities if name not in {station.name for station in stations}]
        self.panels = {"hourly": hours, "daily": aggregate_hourly_panel(hours)}
        self.city_codes = {
            city: infer_place(city).code or FIRST_SYNTHETIC_CITY_CODE + index for index, city in enumerate(cities)
        }
        self.requests: list[FeedRequest] = []
        self.inject_fault: Callable[[FeedRequest], FeedResponse | None] = lambda _: None
        self._server = ThreadingHTTPServer(("127.0.0.1", 0), _create_handler_class(self))

    @property
    def environment_variables(self) -> dict[str, str]:
        """The variables that point every enabled feed at this server, and disable the others."""
        url = f"http://127.0.0.1:{self._server.server_port}"
        variables = {
            "AIRQ_FEEDS__CNEMC_URL": url,
            "AIRQ_FEEDS__ARCHIVE_URL": url,
            "AIRQ_FEEDS__PAUSE_SECONDS": "0",
            "AIRQ_WEATHER__ENABLED": "false",
        }
        if self.weather:
            variables |= {
                "AIRQ_WEATHER__ENABLED": "true",
                "AIRQ_WEATHER__MODEL": SIMULATED_WEATHER_MODEL,
                "AIRQ_WEATHER__CAMS": "false",
                "AIRQ_WEATHER__FORECAST_URL": url,
                "AIRQ_WEATHER__HISTORY_URL": url,
                "AIRQ_WEATHER__HISTORY_STARTS": f"{self.panels['hourly'].start:%Y-%m-%d}",
            }
        return variables

    def __enter__(self) -> Self:
        threading.Thread(target=self._server.serve_forever, kwargs={"poll_interval": 0.02}, daemon=True).start()
        return self

    def __exit__(self, *_: object) -> None:
        self._server.shutdown()
        self._server.server_close()

    def handle_request(self, request: FeedRequest) -> FeedResponse:
        """Route `request` to the archive, Open-Meteo or CNEMC, and return the response. Ignores `inject_fault`."""
        if match := re.fullmatch(r"/china_cities_(\d{8})\.csv", request.path):
            return self._build_archive_response(datetime.strptime(match[1], "%Y%m%d"))
        if self.weather and request.path == "/v1/forecast":
            return self._build_weather_response(request.parameters)
        if self.weather and request.path == f"/data/{SIMULATED_WEATHER_MODEL}/static/meta.json":
            return 200, json.dumps(build_run_metadata(self.now, HOUR, RUN_PUBLICATION_DELAY)).encode()
        rows = self._build_cnemc_rows(request)
        if rows is None:
            return NOT_FOUND
        # CNEMC guarantees no row order, and escapes slashes.
        reordered_rows = rows[1::2] + rows[::2]
        return 200, json.dumps(reordered_rows, ensure_ascii=False).replace("/", r"\/").encode()

    def _build_weather_response(self, query: Mapping[str, str]) -> FeedResponse:
        """Build Open-Meteo's response with the simulated forecast at each position in `query`."""
        positions = zip(query["latitude"].split(","), query["longitude"].split(","), strict=True)
        sources = [self.weather[float(latitude), float(longitude)] for latitude, longitude in positions]
        locations = [build_location_response(query, self.now, source.create_forecaster(self.now)) for source in sources]
        return 200, json.dumps(locations if len(locations) > 1 else locations[0]).encode()

    def _build_cnemc_rows(self, request: FeedRequest) -> JsonRows | None:
        """Build the JSON rows that CNEMC returns for `request`, or None if it has no such endpoint."""
        newest_hour = floor_hour(self.now - OBSERVATION_PUBLICATION_DELAY)
        hours = [newest_hour - offset * HOUR for offset in range(SERVED_HOURS)]
        cities = [city for city, code in self.city_codes.items() if str(code) == request.parameters.get("citycode")]
        endpoint = request.method, request.path
        if endpoint == ("POST", client.CITY_PATHS["hourly"]):
            return self._build_city_rows("hourly", hours, cities)
        if endpoint == ("POST", client.CITY_PATHS["daily"]):
            days = [get_last_complete_day(newest_hour) - offset * DAY for offset in range(SERVED_DAYS)]
            return self._build_city_rows("daily", days, cities)
        if endpoint == ("POST", client.LATEST_STATIONS_PATH):
            return self._build_station_rows([newest_hour])
        if endpoint == ("POST", client.PAST_STATIONS_PATH):
            return self._build_station_rows([hour for hour in hours if str(hour) == request.parameters.get("date")])
        if endpoint == ("GET", client.ALL_CITIES_PATH):
            timestamp = newest_hour.isoformat()
            return [{"TimePoint": timestamp, "Area": city, "CityCode": code} for city, code in self.city_codes.items()]
        return None

    def _build_station_rows(self, hours: Sequence[datetime]) -> JsonRows:
        """Build CNEMC's station rows for `hours`."""
        if self.stations:
            return [
                row | {"StationCode": station.name, "PositionName": station.label}
                for station in self.stations
                for row in self._build_city_rows("hourly", hours, [station.name], station.parent)
            ]
        rows = self._build_city_rows("hourly", hours, list(self.city_codes))
        return [row | {"StationCode": f"{row['CityCode']}A", "PositionName": "replay"} for row in rows]

    def _build_city_rows(
        self, resolution: Resolution, timestamps: Sequence[datetime], cities: Sequence[str], area: str | None = None
    ) -> JsonRows:
        """Build one CNEMC row for each pair of `timestamps` and `cities` that has at least one observed pollutant.

        If `cities` are stations, `area` is the city that they lie in.
        """
        rows = []
        for timestamp in timestamps:
            time_point = f"/Date({to_unix(timestamp) * 1000})/"
            values_by_city = self.panels[resolution].get_window(timestamp, 1, cities)[0]
            for city, values in zip(cities, values_by_city, strict=True):
                if np.isfinite(values).any():
                    cells = _format_values(values, missing_text="NA")
                    pollutants = dict(zip(POLLUTANT_FIELDS[resolution], cells, strict=True))
                    location = {"Area": area or city, "CityCode": self.city_codes[area or city]}
                    rows.append({"TimePoint": time_point} | location | pollutants)
        return rows

    def _build_archive_response(self, day: datetime) -> FeedResponse:
        """Build the archive's CSV file for `day`. Return 404 if the day is not over or has no observations."""
        values = self.panels["hourly"].get_window(day + 23 * HOUR, 24, list(self.city_codes))
        if day + DAY > self.now or np.isnan(values).all():
            return NOT_FOUND
        rows = [["date", "hour", "type", *self.city_codes]]
        for hour in range(24):
            for pollutant_index, pollutant in enumerate(POLLUTANTS):
                cells = _format_values(values[hour, :, pollutant_index], missing_text="")
                rows.append([f"{day:%Y%m%d}", str(hour), LABELS[pollutant], *cells])
        return 200, "\n".join(",".join(row) for row in rows).encode()


def _format_values(values: NDArray, missing_text: str) -> list[str]:
    """Format each number in the 1-D array `values`, with `missing_text` for NaN."""
    return [missing_text if isnan(value) else f"{value:g}" for value in values.tolist()]


def _create_handler_class(feeds: MockFeedServer) -> type[BaseHTTPRequestHandler]:
    """Create an HTTP handler class that records each request in `feeds` and sends its response or injected fault."""

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self) -> None:
            """Parse the query string and any form body, record the request, and send the response."""
            url = urlsplit(self.path)
            form = self.rfile.read(int(self.headers.get("Content-Length", 0))).decode()
            request = FeedRequest(self.command, url.path, dict(parse_qsl(url.query) + parse_qsl(form)))
            feeds.requests.append(request)
            status, body = feeds.inject_fault(request) or feeds.handle_request(request)
            self.send_response(status)
            self.send_header("Content-Length", str(len(body)))
            self.end_headers()
            self.wfile.write(body)

        def do_POST(self) -> None:
            """Handle the request as `do_GET` does, or respond with 411 if it has no Content-Length."""
            if "Content-Length" in self.headers:
                self.do_GET()
            else:
                self.send_error(411)

        def log_message(self, format: str, *arguments: Any) -> None:
            pass

    return Handler
