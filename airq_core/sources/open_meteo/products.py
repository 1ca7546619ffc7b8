"""The Open-Meteo APIs that are used, with their variables, call costs and URLs."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, replace
from datetime import datetime, timedelta
from typing import NamedTuple

from airq_core.clock import DAY, HOUR
from airq_core.domain.variables import OBSERVED_WEATHER_SOURCE, RUN_DELAY_HOURS
from airq_core.settings.root import Settings
from airq_core.settings.weather import CAMS_SOURCE

SERVICE_NAME = "Open-Meteo"
CAMS_DOMAIN = "cams_global"
# The leads at which past forecasts are available.
LEAD_DAYS = range(1, 8)
# A model's run is ready 4 to 6 hours after it starts. Two more keep a late one from being seen too early.
RUN_PUBLICATION_DELAY = RUN_DELAY_HOURS * HOUR
# The first day of GFS in the historical-forecast API.
FIRST_OBSERVED_DAY = datetime(2021, 3, 23)
# The first day of CAMS in the single-runs API.
FIRST_CAMS_RUN_DAY = datetime(2026, 4, 2)


class ApiVariable(NamedTuple):
    """Open-Meteo's name for one of our fields, and the unit that a response must give it in."""

    name: str
    unit: str


SURFACE_VARIABLES = {
    "temperature": ApiVariable("temperature_2m", "°C"),
    "dew_point": ApiVariable("dew_point_2m", "°C"),
    "humidity": ApiVariable("relative_humidity_2m", "%"),
    "pressure": ApiVariable("surface_pressure", "hPa"),
    "wind_speed": ApiVariable("wind_speed_10m", "m/s"),
    "wind_direction": ApiVariable("wind_direction_10m", "°"),
    "precipitation": ApiVariable("precipitation", "mm"),
    "sunshine": ApiVariable("sunshine_duration", "s"),
    "radiation": ApiVariable("shortwave_radiation", "W/m²"),
    "cloud_cover": ApiVariable("cloud_cover", "%"),
    "wind_speed_100m": ApiVariable("wind_speed_100m", "m/s"),
}
# The previous-runs API lacks these.
UPPER_AIR_VARIABLES = {
    "boundary_layer_height": ApiVariable("boundary_layer_height", "m"),
    "temperature_925": ApiVariable("temperature_925hPa", "°C"),
    "temperature_850": ApiVariable("temperature_850hPa", "°C"),
}
POLLUTANT_VARIABLES = {
    "pm25": ApiVariable("pm2_5", "µg/m³"),
    "pm10": ApiVariable("pm10", "µg/m³"),
    "so2": ApiVariable("sulphur_dioxide", "µg/m³"),
    "no2": ApiVariable("nitrogen_dioxide", "µg/m³"),
    "co": ApiVariable("carbon_monoxide", "µg/m³"),
    "o3": ApiVariable("ozone", "µg/m³"),
}


@dataclass(frozen=True, eq=False)
class Product:
    """One of the service's APIs."""

    source: str  # the name that it is stored under
    url_setting: str  # the key in [weather]
    path: str
    variables: Mapping[str, ApiVariable]  # by our field
    required_fields: tuple[str, ...]  # an hour without these is dropped
    past_days: int = 0
    forecast_days: int = 0  # including today
    min_horizon: timedelta = timedelta()  # a forecast that ends sooner is from an old run
    lead_days: range = range(0)  # the leads at which past hours are requested; 0 is the first hours of each run
    model_parameter: str = "models"  # the query parameter that names the model

    def compute_call_weight(self, day_count: int = 1, lead_count: int = 1) -> float:
        """Return the number of calls that the service counts for one place, with each variable at `lead_count` leads.

        One call covers up to 10 variables and 14 days.

        >>> WEATHER_FORECAST.compute_call_weight(14), CAMS_FORECAST.compute_call_weight(6)
        (1.4, 1)
        >>> round(WEATHER_HISTORY.compute_call_weight(28, lead_count=3), 1)
        6.6
        """
        return max(1, len(self.variables) * lead_count / 10 * max(1, day_count / 14))


WEATHER_FORECAST = Product(
    source=SERVICE_NAME,
    url_setting="forecast_url",
    path="/v1/forecast",
    variables=SURFACE_VARIABLES | UPPER_AIR_VARIABLES,
    required_fields=("temperature", "wind_speed"),
    past_days=2,
    forecast_days=12,
    min_horizon=4 * DAY,
)
WEATHER_HISTORY = Product(
    source=SERVICE_NAME,
    url_setting="history_url",
    path="/v1/forecast",
    variables=SURFACE_VARIABLES,
    required_fields=WEATHER_FORECAST.required_fields,
    lead_days=LEAD_DAYS,
)
# The first hours of each run, concatenated. They are close to what was observed, so they are never a forecast.
OBSERVED_WEATHER = Product(
    source=OBSERVED_WEATHER_SOURCE,
    url_setting="observed_url",
    path="/v1/forecast",
    variables=WEATHER_FORECAST.variables,
    required_fields=WEATHER_FORECAST.required_fields,
    lead_days=range(1),
)
CAMS_FORECAST = Product(
    source=CAMS_SOURCE,
    url_setting="cams_url",
    path="/v1/air-quality",
    variables=POLLUTANT_VARIABLES,
    required_fields=("pm25",),
    forecast_days=6,
    min_horizon=3 * DAY,
    model_parameter="domains",
)
CAMS_HISTORY = replace(CAMS_FORECAST, url_setting="cams_history_url", path="/v1/forecast", model_parameter="models")


def get_model_name(product: Product, settings: Settings) -> str:
    """Return Open-Meteo's name for the model that `product` is requested from."""
    return CAMS_DOMAIN if product.source == CAMS_SOURCE else settings.weather.model


def get_base_url(product: Product, settings: Settings) -> str:
    """Return the URL of `product`'s API, which is on the paid plans' host if `weather.api_key` is set."""
    url = getattr(settings.weather, product.url_setting)
    return to_paid_url(url) if settings.weather.api_key else url


def to_paid_url(url: str) -> str:
    """Return the paid plans' equivalent of a free Open-Meteo `url`. Any other URL is returned unchanged.

    >>> to_paid_url("https://api.open-meteo.com")
    'https://customer-api.open-meteo.com'
    """
    return re.sub(r"^https://(?!customer-)(?=[\w-]+\.open-meteo\.com$)", "https://customer-", url)
