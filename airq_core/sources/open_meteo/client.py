"""The Open-Meteo client: hourly weather and CAMS pollutants, from the latest run or from past runs."""

import json
import logging
from collections.abc import Sequence
from datetime import datetime, timedelta
from functools import partial
from typing import Any, Self
from unicodedata import normalize

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from pydantic import BaseModel, Field, FiniteFloat, NaiveDatetime, TypeAdapter, ValidationError

from airq_core.clock import BEIJING, DAY, HOUR, floor_hour
from airq_core.domain.places import Place
from airq_core.errors import FeedError
from airq_core.i18n.messages import Message, join_sentences
from airq_core.settings.root import Settings
from airq_core.sources.http.client import FeedClient, HttpResponse, UnreachableError
from airq_core.sources.open_meteo.products import (
    RUN_PUBLICATION_DELAY,
    SERVICE_NAME,
    Product,
    get_base_url,
    get_model_name,
)
from airq_core.sources.open_meteo.quota import CallQuota, QuotaExceededError
from airq_core.tabular.headings import normalize_heading
from airq_core.tabular.validation.tables import validate_table

log = logging.getLogger(__name__)

WILL_RETRY_MESSAGE = Message("weather.will_retry")
MAX_REASON_LENGTH = 200
MAX_FIELD_PATH_LENGTH = 80
MAX_FAILED_REQUESTS = 3  # after which a backfill gives up a product until its next run


class TransientServiceError(FeedError):
    """The service is rate limiting or failing, so no further request should be made in this run."""


# The errors after which a backfill makes no further request to the same host.
INTERRUPTING_ERRORS = (QuotaExceededError, TransientServiceError, UnreachableError)


class _HourlySeries(BaseModel, extra="allow"):
    """The times of a response, with one extra field for each variable."""

    __pydantic_extra__: dict[str, list[FiniteFloat | None]]
    time: list[NaiveDatetime]


class _LocationResponse(BaseModel):
    """The part of a response that is about one place."""

    utc_offset_seconds: int = Field(ge=-86400, le=86400)
    hourly_units: dict[str, str]
    hourly: _HourlySeries


_LOCATIONS_ADAPTER = TypeAdapter(list[_LocationResponse])


class OpenMeteoClient:
    """A context manager for sequential requests to one product. Without a paid key, `quota` is charged each attempt."""

    def __init__(self, product: Product, settings: Settings, quota: CallQuota | None = None) -> None:
        weather = settings.weather
        self.product = product
        self.model = get_model_name(product, settings)
        self._api_key = weather.api_key.get_secret_value() if weather.api_key else None
        self._quota = None if self._api_key else quota
        self._model_parameters = {product.model_parameter: self.model}
        if "wind_speed" in product.variables:
            self._model_parameters["wind_speed_unit"] = "ms"
        self._http = FeedClient(SERVICE_NAME, get_base_url(product, settings), settings.feeds)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._http.__exit__()

    def fetch_forecasts(self, places: Sequence[Place], now: datetime) -> pd.DataFrame:
        """Fetch the latest forecast for `places`, in the guidance layout.

        `issued_at` is the hour of `now`, since the response does not identify its run.
        """
        period = {"past_days": self.product.past_days, "forecast_days": self.product.forecast_days}
        locations = self._request_locations(places, [""], period, day_count=sum(period.values()))
        return self._build_table(places, locations).assign(issued_at=floor_hour(now))

    def fetch_run(self, places: Sequence[Place], started_at: datetime) -> pd.DataFrame:
        """Fetch the past run that started at `started_at`, in the guidance layout without `issued_at`."""
        day_count = self.product.forecast_days
        utc_start = started_at - BEIJING.utcoffset(None)
        period = {"run": f"{utc_start:%Y-%m-%dT%H:%M}", "forecast_days": day_count}
        return self._build_table(places, self._request_locations(places, [""], period, day_count))

    def fetch_past_forecasts(
        self, places: Sequence[Place], first_day: datetime, last_day: datetime, lead_days: Sequence[int]
    ) -> dict[int, pd.DataFrame]:
        """Fetch each hour from `first_day` to `last_day` as it was forecast each of `lead_days` earlier.

        Lead 0 is the latest run that had started by the hour, which is available only after the hour has passed.

        Returns:
            By lead, a table in the guidance layout. `issued_at` is `valid_at` - lead + `RUN_PUBLICATION_DELAY`.
        """
        suffixes = {lead: f"_previous_day{lead}" if lead else "" for lead in lead_days}
        # A day's last hour is stamped 00:00 of the next date.
        period = {"start_date": f"{first_day:%Y-%m-%d}", "end_date": f"{last_day + DAY:%Y-%m-%d}"}
        day_count = (last_day - first_day).days + 2
        locations = self._request_locations(places, list(suffixes.values()), period, day_count)
        tables = {}
        for lead, suffix in suffixes.items():
            table = self._build_table(places, locations, suffix)
            table = table[table["valid_at"].between(first_day + HOUR, last_day + DAY)]
            tables[lead] = table.assign(issued_at=table["valid_at"] - lead * DAY + RUN_PUBLICATION_DELAY)
        return tables

    def _request_locations(
        self, places: Sequence[Place], suffixes: list[str], period: dict[str, Any], day_count: int
    ) -> list[_LocationResponse]:
        """Make one request, and return the parsed response for each of `places`.

        Args:
            places: The places, all with a position.
            suffixes: Every variable is requested once with each of these appended to its name.
            period: The query parameters that select the dates.
            day_count: The number of dates in `period`, which determines the charge.
        """
        variables = self.product.variables.values()
        query = {
            "latitude": ",".join(str(place.latitude) for place in places),
            "longitude": ",".join(str(place.longitude) for place in places),
            "hourly": ",".join(variable.name + suffix for suffix in suffixes for variable in variables),
            "timezone": "Asia/Shanghai",
            "apikey": self._api_key,
        }
        weight = len(places) * self.product.compute_call_weight(day_count, len(suffixes))
        reserve_calls = partial(self._quota.reserve_calls, weight) if self._quota else None
        response = self._http.get(self.product.path, query | self._model_parameters | period, reserve_calls)
        self._check_status(response)
        return _parse_locations(response, len(places))

    def _check_status(self, response: HttpResponse) -> None:
        """Raise TransientServiceError or FeedError unless the status is 200. The API key is not quoted."""
        if response.status == 200:
            return
        try:
            reason = str(json.loads(response.body)["reason"])
        except (ValueError, KeyError, TypeError, RecursionError):
            reason = "no reason given"
        if self._api_key:
            reason = reason.replace(self._api_key, "***")
        reason = reason[:MAX_REASON_LENGTH].rstrip(".")
        message = Message("weather.request_rejected", service=response.service, status=response.status, reason=reason)
        if response.is_transient:
            raise TransientServiceError(join_sentences(message, WILL_RETRY_MESSAGE))
        raise FeedError(join_sentences(message, Message("weather.check_settings")))

    def _build_table(
        self, places: Sequence[Place], locations: list[_LocationResponse], suffix: str = ""
    ) -> pd.DataFrame:
        """Return the hours that have the required fields, in stored units and Beijing time, without `issued_at`."""
        columns = {
            field: np.concatenate([self._extract_values(location, field, suffix) for location in locations])
            for field in self.product.variables
        }
        columns["valid_at"] = np.concatenate([self._extract_hours(location) for location in locations])
        hour_counts = [len(location.hourly.time) for location in locations]
        cities = pd.Categorical([place.name for place in places]).repeat(hour_counts)
        table = pd.DataFrame(columns).assign(city=cities, source=self.product.source, resolution="hourly")
        return self._validate_values(table).dropna(subset=list(self.product.required_fields))

    def _validate_values(self, table: pd.DataFrame) -> pd.DataFrame:
        """Convert `table` to stored units and mask invalid values. Raise FeedError for an invalid required field.

        An optional field that fails validation is logged and set to NaN.
        """
        variables = self.product.variables
        units = {field: normalize_heading(variable.unit) for field, variable in variables.items()}
        # Each place's hours are one run, whose issue time does not matter here.
        report = validate_table(table.assign(issued_at=table["valid_at"].min()), units)
        for problem in report.problems:
            message = f"{self._http.service} sent invalid values: {variables[problem.variable].name} {problem.cause}."
            if problem.variable in self.product.required_fields:
                raise FeedError(message)
            log.warning("%s That variable was left out.", message)
            report.values[problem.variable][:] = np.nan
        for reason, count in report.masked_counts.items():
            if count > 0:
                log.info("%d values from %s were set aside: %s.", count, self._http.service, reason)
        return table.assign(**report.values)

    def _extract_hours(self, location: _LocationResponse) -> NDArray:
        """Return the times of `location` in Beijing time. Raise FeedError if one is duplicated."""
        shift = BEIJING.utcoffset(None) - timedelta(seconds=location.utc_offset_seconds)
        hours = pd.DatetimeIndex(location.hourly.time) + shift
        if not hours.is_unique:
            raise FeedError(f"{self._http.service} sent the same hour twice.")
        return hours.as_unit("s").to_numpy()

    def _extract_values(self, location: _LocationResponse, field: str, suffix: str) -> NDArray:
        """Return [hour]: the variable for `field` with `suffix`, in the API's unit, or NaN if optional and absent.

        Raises:
            FeedError: If it has the wrong length or unit.
        """
        series = location.hourly.model_extra or {}
        hour_count = len(location.hourly.time)
        variable = self.product.variables[field]
        name = variable.name + suffix
        if name not in series and field not in self.product.required_fields:
            return np.full(hour_count, np.nan)
        values = np.array(series.get(name, []), float)
        if len(values) != hour_count:
            raise FeedError(f"{self._http.service} sent {len(values)} values of {name} for {hour_count} hours.")
        # A variable without any value comes with the unit "undefined". Unicode has two code points for µ.
        unit = location.hourly_units.get(name, "no unit")
        if normalize("NFKC", unit) != normalize("NFKC", variable.unit) and np.isfinite(values).any():
            raise FeedError(f"{self._http.service} sent {name} in {unit:.20}, not in {variable.unit}.")
        return values


def _parse_locations(response: HttpResponse, place_count: int) -> list[_LocationResponse]:
    """Parse the JSON of `response`. Raise FeedError if it is malformed or does not have `place_count` locations."""
    content = response.parse_json()
    try:
        locations = _LOCATIONS_ADAPTER.validate_python(content if isinstance(content, list) else [content])
    except ValidationError as error:
        field_path = ".".join(str(part) for part in error.errors()[0]["loc"][1:])[:MAX_FIELD_PATH_LENGTH]
        raise FeedError(f"{response.service} sent a reply whose {field_path or 'layout'} cannot be read.") from None
    if len(locations) != place_count:
        raise FeedError(f"{response.service} answered for {len(locations)} places, not the {place_count} asked for.")
    return locations
