"""A mock of Open-Meteo's APIs on loopback, which counts calls as the service does."""

import json
import re
import threading
from collections import Counter
from contextlib import contextmanager
from datetime import datetime, timedelta
from functools import partial
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl, urlsplit

import numpy as np

from airq_app.demo.open_meteo import build_location_response, build_run_metadata, parse_requested_hours, parse_run_start

# Name: unit and value. A forecast made N days earlier is N degrees warmer, so that tests can tell them apart.
WEATHER_VALUES = {
    "temperature_2m": ("°C", 10.0),
    "dew_point_2m": ("°C", 2.0),
    "relative_humidity_2m": ("%", 55),
    "surface_pressure": ("hPa", 1001.0),
    "wind_speed_10m": ("km/h", 9.0),
    "wind_direction_10m": ("°", 270),
    "precipitation": ("mm", 0.5),
    "sunshine_duration": ("s", 900.0),
    "shortwave_radiation": ("W/m²", 150.0),
    "cloud_cover": ("%", 40),
    "wind_speed_100m": ("km/h", 18.0),
    "boundary_layer_height": ("m", 600.0),
    "temperature_925hPa": ("°C", 6.0),
    "temperature_850hPa": ("°C", -1.5),
}
LIVE_ONLY_VARIABLES = list(WEATHER_VALUES)[-3:]
POLLUTANT_VALUES = {
    "pm2_5": 80,
    "pm10": 120,
    "sulphur_dioxide": 9,
    "nitrogen_dioxide": 40,
    "carbon_monoxide": 850,
    "ozone": 60,
}
# By domain: the interval between its runs, and the delay until each is available.
RUN_SCHEDULES = {
    "ncep_gfs013": (timedelta(hours=6), timedelta(hours=5, minutes=30)),
    "ecmwf_ifs": (timedelta(hours=6), timedelta(hours=6, minutes=24)),
    "cams_global": (timedelta(hours=12), timedelta(hours=9, minutes=43)),
}
# Each counter's limit, and the part of the UTC time that names its period.
CALL_LIMITS = {
    "Minutely": (600, "%F %R"),
    "Hourly": (5000, "%F %H"),
    "Daily": (10_000, "%F"),
    "Monthly": (300_000, "%Y-%m"),
}


class MockOpenMeteo:
    """The state and logic of the mock service.

    Its `monotonic` and `sleep` can replace the module `time`, so that sleeping advances `now` immediately.
    """

    def __init__(self, now):
        self.now = now
        self.started_at = now
        self.url = ""
        self.queries = []
        self.stalled_at = datetime.max  # no later run is served
        self.metadata_response = None  # a status and a body that replace meta.json
        self.history_starts = datetime(2024, 1, 1)
        self.inject_fault = lambda query, content: None  # may change the content, or return a status and a body
        self.call_counts = {name: Counter() for name in CALL_LIMITS}  # by limit, then by period
        self.rejected_count = 0
        self._lock = threading.Lock()

    @property
    def environment_variables(self):
        """The settings that point the product at this service."""
        return {f"AIRQ_WEATHER__{name}_URL": self.url for name in ("FORECAST", "HISTORY", "CAMS")}

    def monotonic(self):
        return (self.now - datetime(2000, 1, 1)).total_seconds()

    def sleep(self, seconds):
        self.now += timedelta(seconds=seconds)

    def get_peak_call_count(self, limit):
        """Return the most calls counted in any one period of `limit`, a key of CALL_LIMITS."""
        return max(self.call_counts[limit].values(), default=0)

    def get_metadata(self, domain):
        return build_run_metadata(min(self.now, self.stalled_at), *RUN_SCHEDULES[domain])

    def get_run_offset(self, domain):
        """Return 0.1 for each run since `started_at`. It is added to temperature and PM2.5, so that runs differ."""
        first_run = build_run_metadata(self.started_at, *RUN_SCHEDULES[domain])
        latest_run = self.get_metadata(domain)
        seconds = latest_run["last_run_initialisation_time"] - first_run["last_run_initialisation_time"]
        return 0.1 * (seconds // latest_run["update_interval_seconds"] % 37)

    def handle_request(self, path, query):
        """Return the status and body for a GET request."""
        if match := re.fullmatch(r"/data/(\w+)/static/meta\.json", path):
            if match[1] not in RUN_SCHEDULES:
                return make_error_response(404, "Not Found")
            return self.metadata_response or (200, json.dumps(self.get_metadata(match[1])).encode())
        valid_names = {"/v1/forecast": WEATHER_VALUES, "/v1/air-quality": POLLUTANT_VALUES}.get(path, ())
        if query.get("models") == "cams_global":
            valid_names = POLLUTANT_VALUES
        if any(name.partition("_previous_day")[0] not in valid_names for name in query["hourly"].split(",")):
            return make_error_response(400, "Invalid value")
        self.queries.append(query)
        place_count = len(query["latitude"].split(","))
        exceeded_limit = None if "apikey" in query else self._count_calls(query, place_count)
        if exceeded_limit:
            return make_error_response(429, f"{exceeded_limit} API request limit exceeded.")
        return self.build_response(query, place_count)

    def build_response(self, query, place_count):
        """Return the status and body for an accepted query, after `inject_fault`."""
        generate_values = partial(self.generate_values, query)
        locations = [build_location_response(query, self.now, generate_values) for _ in range(place_count)]
        content = locations if place_count > 1 else locations[0]
        return self.inject_fault(query, content) or (200, json.dumps(content).encode())

    def generate_values(self, query, name, hours, lead_days):
        """Return the unit of the variable `name`, and its values at `hours`. `lead_days` is 0 for a live forecast."""
        if "run" in query:
            started_at = parse_run_start(query)
            is_in_run = (hours >= started_at) & (hours <= started_at + timedelta(hours=120))
            return "μg/m³", np.where(is_in_run, POLLUTANT_VALUES[name], np.nan)
        if name in POLLUTANT_VALUES:
            value = POLLUTANT_VALUES[name] + (self.get_run_offset("cams_global") if name == "pm2_5" else 0)
            last_hour = min(self.now, self.stalled_at) + timedelta(hours=100)
            return "μg/m³", np.where(hours <= last_hour, value, np.nan)
        unit, value = WEATHER_VALUES[name]
        if name == "temperature_2m":
            value += lead_days or self.get_run_offset("ncep_gfs013")
        if unit == "km/h" and query.get("wind_speed_unit") == "ms":
            unit = "m/s"
            value /= 3.6
        is_available = np.full(len(hours), True)
        if lead_days:
            is_available = (hours >= self.history_starts) & (name not in LIVE_ONLY_VARIABLES)
        return unit, np.where(is_available, value, np.nan)

    def _count_calls(self, query, place_count):
        """Charge `query`, and return the name of the limit that rejects it, or None if no counter is at its limit."""
        variable_weight = len(query["hourly"].split(",")) * len(query.get("models", "").split(",")) / 10
        hour_count = len(parse_requested_hours(query, self.now))
        weight = place_count * max(1, variable_weight, variable_weight * hour_count / 24 / 14)
        utc_time = self.now - timedelta(hours=8)
        periods = {name: format(utc_time, period_format) for name, (_, period_format) in CALL_LIMITS.items()}
        with self._lock:
            exceeded = [
                name for name, period in periods.items() if self.call_counts[name][period] >= CALL_LIMITS[name][0]
            ]
            if exceeded:
                self.rejected_count += 1
            for name, period in periods.items():
                self.call_counts[name][period] += 1 if exceeded else weight
        return exceeded[0] if exceeded else None


def make_error_response(status, reason):
    return status, json.dumps({"error": True, "reason": reason}).encode()


@contextmanager
def serve_mock_open_meteo(now, service_class=MockOpenMeteo):
    """Serve an instance of `service_class` on a loopback port, and yield it."""
    service = service_class(now)

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            url = urlsplit(self.path)
            status, body = service.handle_request(url.path, dict(parse_qsl(url.query)))
            self.send_response(status)
            self.send_header("Content-Length", str(len(body)))
            self.end_headers()
            self.wfile.write(body)

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        service.url = f"http://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield service
        finally:
            server.shutdown()
